// What a compressed operand must be, and how one of its elements is found.
#pragma once

#include <optional>

#include "mmaemu/compressed.h"

namespace mmaemu::detail {

/// These throw InvalidArgumentError: for a K that is not whole groups or tables,
void check_compressible(std::int64_t k, bool sparse_a, bool lookup_b);
/// for companions that are not those of A [m, k] or B [n, k],
void check_shape_of_positions(const Matrix& positions, std::int64_t m, std::int64_t k);
void check_shape_of_tables(const Matrix& tables, std::int64_t n, std::int64_t k);
/// and unless each pair rises, within 0 to 3.
void check_positions(const Matrix& positions);

inline std::int64_t k_of_stored(const Matrix& positions, std::int64_t row, std::int64_t index) {
  return index / 2 * 4 + positions.code(row, index);
}

/// Nothing if the element at k was dropped.
inline std::optional<std::int64_t> stored_at(const Matrix& positions, std::int64_t row,
                                             std::int64_t k) {
  for (const std::int64_t index : {k / 4 * 2, k / 4 * 2 + 1}) {
    if (k_of_stored(positions, row, index) == k) return index;
  }
  return std::nullopt;
}

/// The code of the element [n, k] of lookup-table B.
inline std::uint32_t lookup_code(const Matrix& indices, const Matrix& tables, std::int64_t n,
                                 std::int64_t k) {
  const std::int64_t bit = 3 * k;
  std::uint32_t bits = indices.code(n, bit / 8);
  if (bit % 8 > 5) bits |= indices.code(n, bit / 8 + 1) << 8;
  return tables.code(n / lookup_table_lines, k / lookup_table_depth * lookup_table_size +
                                                 (bits >> (bit % 8)) % lookup_table_size);
}

}  // namespace mmaemu::detail
