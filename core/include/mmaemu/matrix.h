// A strided matrix of codes: what products read.
#pragma once

#include <cstdint>
#include <memory>

#include "mmaemu/format.h"

namespace mmaemu {

/// Every dimension is at most this.
inline constexpr std::int64_t max_dimension = (std::int64_t{1} << 31) - 1;

/// Copies share the elements, which are little-endian and need no alignment.
struct Matrix {
  const void* data = nullptr;
  Format format = Format::e4m3;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = columns;  ///< in elements
  std::int64_t column_stride = 1;
  std::shared_ptr<const void> owner;  ///< keeps `data` alive; null if it is borrowed

  /// Borrows `data`, which must outlive the matrix.
  static Matrix row_major(const void* data, Format format, std::int64_t rows,
                          std::int64_t columns) {
    return {data, format, rows, columns, columns, 1, nullptr};
  }

  [[nodiscard]] Matrix transposed() const {
    return {data, format, columns, rows, column_stride, row_stride, owner};
  }

  [[nodiscard]] std::uint32_t code(std::int64_t row, std::int64_t column) const;
  [[nodiscard]] double value(std::int64_t row, std::int64_t column) const {
    return decode(code(row, column), format);
  }
};

}  // namespace mmaemu
