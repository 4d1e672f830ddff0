#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "mmaemu/error.h"
#include "numerics/matrices.h"
#include "operand/compressed_elements.h"

namespace mmaemu {

SparseMatrix compress_sparse(const Matrix& a, bool prune) {
  detail::check_compressible(a.columns, true, false);
  const FormatInfo& format = info(a.format);
  std::array<int, 4> order{};
  const Matrix positions = detail::build_matrix(
      byte_format, a.rows, a.columns / 2, [&](std::int64_t row, std::int64_t i) {
        if (i % 2 == 1) return std::max(order[0], order[1]);
        // Codes rise with magnitudes, and a NaN is above them all.
        const auto size = [&](int place) {
          return (a.code(row, 2 * i + place) & (format.sign_bit() - 1)) >> format.ignored_bits;
        };
        order = {0, 1, 2, 3};
        for (auto next = order.begin(); next != order.end(); ++next) {
          std::rotate(
              std::ranges::upper_bound(order.begin(), next, size(*next), std::greater{}, size),
              next, next + 1);
        }
        if (!prune && size(order[2]) != 0) {
          throw InvalidArgumentError(fmt::format("A is not 2:4 sparse: in row {}, more than two of "
                                                 "the elements {} to {} are not zero",
                                                 row, 2 * i, 2 * i + 3),
                                     {{"prune", "", "to keep the two largest of each four"}});
        }
        return std::min(order[0], order[1]);
      });
  return {detail::build_matrix(a.format, a.rows, a.columns / 2,
                               [&](std::int64_t row, std::int64_t i) {
                                 return a.code(row, detail::k_of_stored(positions, row, i));
                               }),
          positions};
}

Matrix expand_sparse(const SparseMatrix& a) {
  const std::int64_t depth = 2 * a.values.columns;
  detail::check_compressible(depth, true, false);
  detail::check_shape_of_positions(a.positions, a.values.rows, depth);
  detail::check_positions(a.positions);
  return detail::build_matrix(a.values.format, a.values.rows, depth,
                              [&](std::int64_t row, std::int64_t k) {
                                const auto stored = detail::stored_at(a.positions, row, k);
                                return stored ? a.values.code(row, *stored) : 0;
                              });
}

void detail::check_compressible(std::int64_t k, bool sparse_a, bool lookup_b) {
  const int multiple = lookup_b ? lookup_table_depth : sparse_a ? 4 : 1;
  if (k % multiple == 0) return;
  throw InvalidArgumentError(fmt::format("K is {}; {} needs a multiple of {}", k,
                                         lookup_b ? "lookup-table B" : "sparse A", multiple));
}

void detail::check_shape_of_positions(const Matrix& positions, std::int64_t m, std::int64_t k) {
  check_matrix("A's positions", positions, byte_format, "bytes [M, K/2]", m, k / 2);
}

void detail::check_positions(const Matrix& positions) {
  for (std::int64_t row = 0; row < positions.rows && positions.columns > 0; ++row) {
    for (std::int64_t i = 0; i < positions.columns; i += 2) {
      const std::uint32_t first = positions.code(row, i);
      const std::uint32_t second = positions.code(row, i + 1);
      if (first < second && second < 4) continue;
      throw InvalidArgumentError(
          fmt::format("A's positions at [{}, {}] are {} and {}; each pair must rise, within 0 to 3",
                      row, i, first, second));
    }
  }
}

}  // namespace mmaemu
