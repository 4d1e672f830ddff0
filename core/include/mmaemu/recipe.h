// Recipes: which scales a GEMM has and when they apply, and its other inputs. See docs/recipes.md.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "mmaemu/matrix.h"

namespace mmaemu {

enum class Recipe {
  tensorwise,
  rowwise,
  rowwise_swapped,
  blockwise,
  blockwise_cutlass,
  mx,
  nvfp4,
  mxf4,
  mxf4_16,  ///< mxf4 with a scale for each 16, which the shape of its scales also selects
};

/// Where a recipe's scales meet the sum.
enum class ScaleStage { output, chain, product };

struct RecipeInfo {
  Recipe recipe;
  std::string_view name;
  ScaleStage stage;
  int block;                  ///< elements of K for each scale; 0 for all of them
  Format scale_format;        ///< what its quantiser gives
  Format element_format;      ///< its quantiser's default
  std::string_view evidence;  ///< empty for tensorwise, whose evidence is the preset's
};

std::span<const RecipeInfo> recipes();
const RecipeInfo& info(Recipe recipe);
inline std::string_view name(Recipe recipe) { return info(recipe).name; }

/// With x and w the scales of A and B, an output is fma(rn(accumulator * first), second, bias).
enum class ScaleOrder {
  product,  ///< first is 1, and second is rn(x * w)
  a_first,
  b_first,
};

enum class BiasOrder {
  fused,          ///< in the last multiplication
  after_scaling,  ///< added to its rounded result
  after_cast,     ///< added to the output, which is then cast again
};

std::string_view name(ScaleOrder order);
std::string_view name(BiasOrder order);

/// These take the names with "-" or "_", in any letter case. They throw UnknownNameError.
Recipe parse_recipe(std::string_view text);
ScaleOrder parse_scale_order(std::string_view text);
BiasOrder parse_bias_order(std::string_view text);

/// In blockwise, one row of scales can serve this many rows of A or columns of B.
inline constexpr int lines_in_scale_tile = 128;

/// What a GEMM reads beside A and B. Planning reads only their shapes and formats.
struct Extras {
  /// These three are a row or a column, in any format.
  std::optional<Matrix> bias;           ///< N
  std::optional<Matrix> row_scales;     ///< M, in place of scale_a
  std::optional<Matrix> column_scales;  ///< N, in place of scale_b
  /// [M or N, blocks of K], whichever way B is stored.
  std::optional<Matrix> block_scales_a;
  std::optional<Matrix> block_scales_b;
  std::optional<Matrix> c;  ///< [M, N] in fp32: where each accumulator starts
  /// With these, A or B is in the form that compressed.h describes.
  std::optional<Matrix> a_positions;
  std::optional<Matrix> b_tables;
};

/// Single scales in a GPU's memory, each [1, 1] in any format. They replace a plan's numbers, and
/// are read only when its kernel runs.
struct DeviceScales {
  std::optional<Matrix> a;
  std::optional<Matrix> b;
  std::optional<Matrix> result;
};

}  // namespace mmaemu
