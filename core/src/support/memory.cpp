#include "support/memory.h"

#include <fmt/format.h>

#include <limits>
#include <new>

#include "mmaemu/error.h"

namespace mmaemu {

std::uint32_t Matrix::code(std::int64_t row, std::int64_t column) const {
  return detail::load_code(data, row * row_stride + column * column_stride, info(format).bytes);
}

namespace detail {

void check_dimension(std::string_view what, std::int64_t size) {
  if (size < 0 || size > max_dimension) {
    throw InvalidArgumentError(fmt::format("{} is {}; it must be from 0 to 2^31 - 1", what, size));
  }
}

void check_output_format(Format format) {
  if (format == Format::tf32 || (info(format).bytes == 1 && !is_fp8(format))) {
    throw InvalidArgumentError(
        fmt::format("the output is fp32, bf16, fp16, e4m3 or e5m2, not {}", name(format)));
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

Matrix view_of(const Tensor& tensor, Format format) {
  const auto [down, across] = tensor.steps();
  return {tensor.data, format, tensor.rows(), tensor.columns(), down, across, tensor.owner};
}

Tensor tensor_of(const Matrix& matrix) {
  return {.type = element_type(matrix.format),
          .shape = {matrix.rows, matrix.columns},
          .data = matrix.data,
          .owner = matrix.owner,
          .strides = std::array{matrix.row_stride, matrix.column_stride}};
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  static constexpr std::align_val_t cache_line{64};
  void* memory = ::operator new(bytes, cache_line, std::nothrow);
  if (memory == nullptr) {
    throw InvalidArgumentError(fmt::format("{} bytes do not fit in memory", bytes));
  }
  return {static_cast<std::byte*>(memory),
          [](std::byte* block) { ::operator delete(block, cache_line); }};
}

NewMatrix allocate_matrix(Format format, std::int64_t rows, std::int64_t columns) {
  const auto buffer = allocate(checked_bytes(rows, columns, info(format).bytes));
  return {{buffer.get(), format, rows, columns, columns, 1, buffer}, buffer.get()};
}

}  // namespace detail
}  // namespace mmaemu
