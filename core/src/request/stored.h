// An operand as a user has it: its elements, and the tensors that go with them.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "files/tensors.h"
#include "mmaemu/operand.h"
#include "mmaemu/quantized.h"

namespace mmaemu::detail {

/// What a file of --save-operands has of its call. An option replaces each.
struct SavedCall {
  std::optional<Recipe> recipe;
  std::optional<Tensor> bias;
  std::optional<Tensor> c;
  std::optional<Tensor> scale_result;
};

struct StoredOperand {
  Tensor elements;
  std::optional<Format> format;       ///< as it is stated
  std::optional<Tensor> scale;        ///< one number
  std::optional<Tensor> line_scales;  ///< a row or a column
  std::optional<Tensor> block_scales;
  std::optional<Tensor> positions;     ///< of sparse A
  std::optional<Tensor> tables;        ///< of lookup-table B
  bool rows_along_k = false;           ///< its own scales or tables say so
  bool is_swizzled = false;            ///< its block scales are
  std::optional<Recipe> recipe;        ///< for which its scales were made
  std::optional<float> input_scale;    ///< a weight's static scale for A
  std::optional<Tensor> input_scales;  ///< in its place, a column with one for each matrix
  SavedCall saved;
  /// It is a stack, and `line_scales` repeats one scale for each matrix.
  bool has_scales_by_matrix = false;
  bool came_with_scales = false;  ///< no option gave them

  [[nodiscard]] bool has_scales() const { return scale || line_scales || block_scales; }
  [[nodiscard]] bool has_companions() const { return has_scales() || positions || tables; }
  /// The recipe that it had was that of the old ones.
  void replace_block_scales(Tensor scales) {
    block_scales = std::move(scales);
    recipe = saved.recipe = std::nullopt;
  }
};

/// A tensor that owns the one number.
Tensor tensor_of(float number);

/// Gives elements to a tensor that is about to be read. It may give an outline.
using LoadTensor = std::function<Tensor(const Tensor&)>;

/// A view of five axes, with strides in elements.
struct Axes5 {
  std::array<std::int64_t, 5> sizes;
  std::array<std::int64_t, 5> strides;
};

/// How tensors are reached that cannot be read in place.
struct Remote {
  LoadTensor load;
  /// Only for a GPU's tensors. It copies a view of a tensor's row-major elements on that GPU, and
  /// gives the copy's address.
  std::function<const void*(const Tensor&, const Axes5&)> rearrange;

  /// Such a tensor stays there if a kernel can take it as it is.
  [[nodiscard]] bool is_on_gpu(const Tensor& tensor) const { return rearrange && !tensor.owner; }
};

/// These give a tensor the format and the orientation that Extras wants. They call `load`, if there
/// is one, unless they can use the tensor as it is. They throw InvalidArgumentError.
Matrix line_scales_of(const Tensor& tensor, const LoadTensor& load = {});
Matrix bias_of(const Tensor& tensor, Format output, const LoadTensor& load = {});
Matrix start_of(const Tensor& tensor, std::int64_t m, const LoadTensor& load = {});
Matrix block_scales_of(const Tensor& tensor, Recipe recipe, std::int64_t k,
                       const LoadTensor& load = {});
/// One in each byte, or four, the first in the low bits.
Matrix positions_of(const Tensor& tensor, std::int64_t stored);
/// Of any shape that ends in eight codes.
Matrix tables_of(const Tensor& tensor, std::int64_t k);
/// Plain bytes, such as the indices of lookup-table B.
Matrix bytes_in(const Tensor& tensor);
/// Exactly, but for fp64, which is rounded.
Matrix fp32_of(const Tensor& tensor, std::string_view what, const LoadTensor& load = {});

/// The stated format; or e2m1, for bytes that the recipe or the block scales show to be FP4.
std::optional<Format> implied_format(const StoredOperand& operand, std::optional<Recipe> recipe,
                                     bool k_is_last);

/// K, for an operand in this format that has `stored` elements along it.
std::int64_t depth_of(const StoredOperand& operand, std::optional<Format> format,
                      std::int64_t stored);

/// What the operand's scales select, if they do not say.
Recipe own_recipe(const StoredOperand& operand, std::optional<Format> format, std::int64_t k);

/// With every format settled. Without a recipe, it has its own.
Quantized settle(StoredOperand operand, std::optional<Recipe> recipe);

}  // namespace mmaemu::detail
