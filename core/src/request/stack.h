// Lines up a checkpoint's scales with its codes, which may be a stack of experts' matrices.
#pragma once

#include "mmaemu/tensor.h"

namespace mmaemu::detail {

/// Scales as `count` matrices, one above another. Each serves as many rows of the codes.
struct Stack {
  Tensor values;
  std::int64_t count = 1;
  bool are_matrices = false;  ///< in the file too, and not numbers or vectors

  [[nodiscard]] std::int64_t rows() const { return values.rows() / count; }
};

/// Scales have the leading axes of the codes, or their rows folded into one axis, or they serve all
/// matrices alike, as a matrix that `is_of_tiles` does. `subscript` picks from the codes' first
/// axis.
Stack stack_of(Tensor values, const Tensor& codes, std::optional<std::int64_t> subscript,
               bool is_of_tiles);

/// In fp32, as a loader hands them to a GPU. Those that divide become their reciprocals.
Stack widened(Stack stack, bool divides);

}  // namespace mmaemu::detail
