// What kind of scales a call's scale_a and scale_b are, and the layouts of block scales.
#pragma once

#include "kernel/gemm_data.h"
#include "request/stored.h"

namespace mmaemu::detail {

/// A scale_a or scale_b, as torch._scaled_mm takes it: one number, a vector, or block scales that
/// lie as their operand does.
struct GivenScale {
  Tensor values;
  bool is_never_swizzled = false;  ///< if its shape is that of plain block scales
};

/// Makes each given scale the operand's own, in place of those of its kind. Like torch, it looks at
/// the pair: at K <= 128, A's block-wise scales have the shape of row-wise ones. Reads no element.
void assign_scales(std::array<StoredOperand*, 2> operands,
                   const std::array<std::optional<GivenScale>, 2>& given, const Shape& sizes,
                   std::optional<Recipe> recipe);

/// [count * lines, blocks], from `count` matrices of bytes in cuBLAS's padded 32 x 4 x 4 layout.
Tensor unswizzled(const Tensor& scales, std::int64_t lines, std::int64_t blocks,
                  std::int64_t count = 1);
/// The same for one matrix. Scales that are on a GPU stay there.
Tensor unswizzled(const Tensor& scales, std::int64_t lines, std::int64_t blocks,
                  const Remote& remote);

/// [count * lines, columns], from `count` matrices in which each row serves `height` lines.
Tensor with_row_for_each_line(const Tensor& scales, std::int64_t lines, std::int64_t height,
                              std::int64_t count = 1);

}  // namespace mmaemu::detail
