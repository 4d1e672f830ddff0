// Checking and making matrices. A size is checked before it is allocated.
#pragma once

#include <string>

#include "mmaemu/matrix.h"
#include "support/interruption.h"
#include "support/memory.h"

namespace mmaemu::detail {

inline std::int64_t size_of(const Matrix& matrix) { return matrix.rows * matrix.columns; }

/// A vector's element, whether it is a row or a column.
float element_of(const Matrix& vector, std::int64_t index);

/// "0x3C00"
std::string hex(std::uint32_t code, Format format);

/// Throws InvalidArgumentError for another format or shape, saying that `what` must be `rule`.
void check_matrix(std::string_view what, const Matrix& matrix, Format format, std::string_view rule,
                  std::int64_t rows, std::int64_t columns);

/// Throws InvalidArgumentError unless 0 <= size <= max_dimension.
void check_dimension(std::string_view what, std::int64_t size);

/// Throws InvalidArgumentError for a format that no GEMM gives.
void check_output_format(Format format);

/// rows * columns * element_bytes. Throws InvalidArgumentError past the limits.
std::size_t checked_bytes(std::int64_t rows, std::int64_t columns, int element_bytes);

/// A row-major matrix that owns `data`, which is uninitialised.
struct NewMatrix {
  Matrix matrix;
  std::byte* data;
};
NewMatrix allocate_matrix(Format format, std::int64_t rows, std::int64_t columns);

/// A row-major matrix whose codes are code_at(row, column), called in that order.
template <class CodeAt>
Matrix build_matrix(Format format, std::int64_t rows, std::int64_t columns, CodeAt code_at) {
  const NewMatrix result = allocate_matrix(format, rows, columns);
  const int bytes = info(format).bytes;
  for (std::int64_t row = 0; row < rows && columns > 0; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      store_code(result.data, row * columns + column, bytes, code_at(row, column));
      allow_interruption(row * columns + column);
    }
  }
  return result.matrix;
}

}  // namespace mmaemu::detail
