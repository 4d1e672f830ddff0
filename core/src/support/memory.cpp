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
  const std::int64_t rows = tensor.rows();
  const std::int64_t columns = tensor.columns();
  if (tensor.column_major) return {tensor.data, format, rows, columns, 1, rows, tensor.owner};
  return {tensor.data, format, rows, columns, columns, 1, tensor.owner};
}

Tensor tensor_of(const Matrix& matrix) {
  return {element_type(matrix.format),
          {matrix.rows, matrix.columns},
          matrix.column_stride != 1,
          matrix.data,
          matrix.owner};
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
