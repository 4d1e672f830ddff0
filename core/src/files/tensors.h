// Tensors as matrices, and outlines.
#pragma once

#include "mmaemu/tensor.h"
#include "numerics/matrices.h"

namespace mmaemu::detail {

/// A tensor's elements, which are as wide as the format's, as its codes.
Matrix view_of(const Tensor& tensor, Format format);

Tensor tensor_of(const Matrix& matrix);

/// Whether it has a shape and a type, but no elements at hand. What is made from it has none
/// either.
inline bool is_outline(const Tensor& tensor) {
  return tensor.data == nullptr && tensor.size() != 0;
}

/// build_matrix(), for codes that are made from `source`, which may be an outline.
template <class CodeAt>
Matrix build_from(const Tensor& source, Format format, std::int64_t rows, std::int64_t columns,
                  CodeAt code_at) {
  if (is_outline(source)) return Matrix::row_major(nullptr, format, rows, columns);
  return build_matrix(format, rows, columns, code_at);
}

}  // namespace mmaemu::detail
