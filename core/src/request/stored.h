// An operand as a user has it: its elements, and the tensors that go with them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/files.h"
#include "mmaemu/operand.h"
#include "mmaemu/plan.h"

namespace mmaemu::detail {

struct StoredOperand {
  Tensor elements;
  std::optional<Format> format;  ///< as it is stated
  std::optional<float> scale;
  std::optional<Tensor> line_scales;
  std::optional<Tensor> block_scales;
  std::optional<Tensor> positions;  ///< of sparse A
  std::optional<Tensor> tables;     ///< of lookup-table B
  bool rows_along_k = false;        ///< its own scales or tables say so
  bool is_from_checkpoint = false;  ///< no format is then assumed for raw bytes

  /// One element is the scale, and more are line scales.
  void set_scales(const Tensor& tensor);
};

/// These give a tensor the format and the orientation that Extras wants. They throw
/// InvalidArgumentError.
Matrix line_scales_of(const Tensor& tensor);
Matrix bias_of(const Tensor& tensor, Format output);
Matrix start_of(const Tensor& tensor, std::int64_t m);
Matrix block_scales_of(const Tensor& tensor, Recipe recipe, std::int64_t k);
/// One in each byte, or four, the first in the low bits.
Matrix positions_of(const Tensor& tensor, std::int64_t stored);
/// Of any shape that ends in eight codes.
Matrix tables_of(const Tensor& tensor, std::int64_t k);
/// Plain bytes, such as the indices of lookup-table B.
Matrix bytes_in(const Tensor& tensor);

/// The stated format; or e2m1, for raw bytes that the recipe or the number of block scales shows to
/// be FP4.
std::optional<Format> implied_format(const StoredOperand& operand, std::optional<Recipe> recipe,
                                     bool k_is_last);

/// What block scales select, for an operand with this K.
Recipe implied_recipe(const Tensor& block_scales, std::int64_t k);

}  // namespace mmaemu::detail
