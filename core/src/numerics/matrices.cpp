#include "numerics/matrices.h"

#include <fmt/format.h>

#include <limits>

#include "mmaemu/error.h"

namespace mmaemu {

std::uint32_t Matrix::code(std::int64_t row, std::int64_t column) const {
  return detail::load_code(data, row * row_stride + column * column_stride, info(format).bytes);
}

namespace detail {

float element_of(const Matrix& vector, std::int64_t index) {
  return static_cast<float>(vector.rows == 1 ? vector.value(0, index) : vector.value(index, 0));
}

std::string hex(std::uint32_t code, Format format) {
  return fmt::format("0x{:0{}X}", code, 2 * info(format).bytes);
}

void check_matrix(std::string_view what, const Matrix& matrix, Format format, std::string_view rule,
                  std::int64_t rows, std::int64_t columns) {
  if (matrix.format == format && matrix.rows == rows && matrix.columns == columns) return;
  throw InvalidArgumentError(fmt::format("{} must be {} = [{}, {}], not {} [{}, {}]", what, rule,
                                         rows, columns, name(matrix.format), matrix.rows,
                                         matrix.columns));
}

void check_dimension(std::string_view what, std::int64_t size) {
  if (size < 0 || size > max_dimension) {
    throw InvalidArgumentError(fmt::format("{} is {}; it must be from 0 to 2^31 - 1", what, size));
  }
}

void check_output_format(Format format) {
  if (format == Format::tf32 || (info(format).bytes == 1 && !is_fp8(format))) {
    throw InvalidArgumentError(fmt::format(
        "the output is fp32, bf16, fp16, e4m3, e5m2, e4m3fnuz or e5m2fnuz, not {}", name(format)));
  }
}

std::size_t checked_bytes(std::int64_t rows, std::int64_t columns, int element_bytes) {
  check_dimension("the number of rows", rows);
  check_dimension("the number of columns", columns);
  if (rows * columns > std::numeric_limits<std::ptrdiff_t>::max() / element_bytes) {
    throw InvalidArgumentError(
        fmt::format("a matrix of [{}, {}] does not fit in memory", rows, columns));
  }
  return static_cast<std::size_t>(rows * columns * element_bytes);
}

NewMatrix allocate_matrix(Format format, std::int64_t rows, std::int64_t columns) {
  const auto buffer = allocate(checked_bytes(rows, columns, info(format).bytes));
  return {{buffer.get(), format, rows, columns, columns, 1, buffer}, buffer.get()};
}

}  // namespace detail
}  // namespace mmaemu
