// Unaligned little-endian elements, and buffers whose size is checked before they are allocated.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "mmaemu/tensor.h"
#include "support/interruption.h"

namespace mmaemu::detail {

static_assert(std::endian::native == std::endian::little);

template <class T>
T load(const void* base, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(base) + index * std::int64_t{sizeof(T)},
              sizeof(T));
  return value;
}

template <class T>
void store(void* base, std::int64_t index, T value) {
  std::memcpy(static_cast<std::byte*>(base) + index * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

/// Codes have 1, 2 or 4 bytes.
inline std::uint32_t load_code(const void* base, std::int64_t index, int bytes) {
  if (bytes == 1) return load<std::uint8_t>(base, index);
  return bytes == 2 ? load<std::uint16_t>(base, index) : load<std::uint32_t>(base, index);
}

inline void store_code(void* base, std::int64_t index, int bytes, std::uint32_t code) {
  if (bytes == 1) {
    store(base, index, static_cast<std::uint8_t>(code));
  } else if (bytes == 2) {
    store(base, index, static_cast<std::uint16_t>(code));
  } else {
    store(base, index, code);
  }
}

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t step) {
  return (count + step - 1) / step;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t step) {
  return divide_up(count, step) * step;
}

/// Throws InvalidArgumentError unless 0 <= size <= max_dimension.
void check_dimension(std::string_view what, std::int64_t size);

/// Throws InvalidArgumentError for a format that no GEMM gives.
void check_output_format(Format format);

/// rows * columns * element_bytes. Throws InvalidArgumentError past the limits.
std::size_t checked_bytes(std::int64_t rows, std::int64_t columns, int element_bytes);

/// A tensor's elements, which are as wide as the format's, as its codes.
Matrix view_of(const Tensor& tensor, Format format);

Tensor tensor_of(const Matrix& matrix);

/// Whether it has a shape and a type, but no elements at hand. What is made from it has none
/// either.
inline bool is_outline(const Tensor& tensor) {
  return tensor.data == nullptr && tensor.size() != 0;
}

/// Uninitialised and aligned to a cache line.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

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

/// The same, for codes that are made from `source`, which may be an outline.
template <class CodeAt>
Matrix build_from(const Tensor& source, Format format, std::int64_t rows, std::int64_t columns,
                  CodeAt code_at) {
  if (is_outline(source)) return Matrix::row_major(nullptr, format, rows, columns);
  return build_matrix(format, rows, columns, code_at);
}

}  // namespace mmaemu::detail
