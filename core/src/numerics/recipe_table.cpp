// The recipes. docs/recipes.md gives their arithmetic.
#include <algorithm>
#include <array>

#include "mmaemu/recipe.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

// In the order of the enumerations.
// clang-format off
constexpr auto recipe_table = std::to_array<RecipeInfo>({
    {Recipe::tensorwise, "tensorwise", ScaleStage::output, 0, Format::fp32, Format::e4m3, ""},
    {Recipe::rowwise, "rowwise", ScaleStage::output, 0, Format::fp32, Format::e4m3,
     "the source of PyTorch's CUTLASS kernel, and two RTX 4060 calls"},
    {Recipe::rowwise_swapped, "rowwise-swapped", ScaleStage::output, 0, Format::fp32, Format::e4m3,
     "the source of older PyTorch kernels, with no recording"},
    {Recipe::blockwise, "blockwise", ScaleStage::chain, 128, Format::fp32, Format::e4m3,
     "DeepGEMM's source, with no recording"},
    {Recipe::blockwise_cutlass, "blockwise-cutlass", ScaleStage::chain, 128, Format::fp32, Format::e4m3,
     "CUTLASS's source, with no recording"},
    {Recipe::mx, "mx", ScaleStage::product, 32, Format::ue8m0, Format::e4m3,
     "two B200 results in FP4, and published models"},
    {Recipe::nvfp4, "nvfp4", ScaleStage::product, 16, Format::e4m3, Format::e2m1,
     "four B200 results, and MMA-Sim's model"},
    {Recipe::mxf4, "mxf4", ScaleStage::product, 32, Format::ue8m0, Format::e2m1,
     "two B200 results, and MMA-Sim's model"},
    {Recipe::mxf4_16, "mxf4-16", ScaleStage::product, 16, Format::ue8m0, Format::e2m1,
     "one B200 result"},
});
// clang-format on
using OrderNames = std::array<std::string_view, 3>;
constexpr OrderNames scale_order_names{"product", "a-first", "b-first"};
constexpr OrderNames bias_order_names{"fused", "after-scaling", "after-cast"};

}  // namespace

std::span<const RecipeInfo> recipes() { return recipe_table; }
const RecipeInfo& info(Recipe recipe) { return recipe_table.at(static_cast<std::size_t>(recipe)); }

std::string_view name(ScaleOrder order) {
  return scale_order_names.at(static_cast<std::size_t>(order));
}
std::string_view name(BiasOrder order) {
  return bias_order_names.at(static_cast<std::size_t>(order));
}

Recipe parse_recipe(std::string_view text) {
  std::array<std::string_view, recipe_table.size()> names;
  std::ranges::transform(recipe_table, names.begin(), &RecipeInfo::name);
  return static_cast<Recipe>(detail::index_of_name("recipe", names, text));
}

ScaleOrder parse_scale_order(std::string_view text) {
  return static_cast<ScaleOrder>(detail::index_of_name("order of scales", scale_order_names, text));
}

BiasOrder parse_bias_order(std::string_view text) {
  return static_cast<BiasOrder>(detail::index_of_name("order of the bias", bias_order_names, text));
}

}  // namespace mmaemu
