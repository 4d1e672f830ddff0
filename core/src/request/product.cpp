#include "request/product.h"

#include <fmt/format.h>

#include "plan/extras.h"
#include "request/fnuz_checkpoint.h"
#include "request/prepare_operand.h"

namespace mmaemu::detail {
namespace {

/// Gives the operands the scales of the options, and the options what a file saved of its call.
Request completed(Request request, const Shape& sizes) {
  for (const SavedCall* saved : {&request.b.saved, &request.a.saved}) {
    if (!request.bias) request.bias = saved->bias;
    if (!request.c) request.c = saved->c;
    if (!request.scale_result) request.scale_result = saved->scale_result;
  }
  assign_scales({&request.a, &request.b}, request.scales, sizes, request.options.recipe);
  return request;
}

/// e4m3 codes are a checkpoint's if they came with their scales. Planning refuses others.
void convert_checkpoints(Request& request, const Habits& habits, const LoadTensor& load_elements,
                         const LoadTensor& load_scales) {
  for (const Side side : {Side::a, Side::b}) {
    StoredOperand& operand = request.operand(side);
    if (!operand.came_with_scales || !wants_fnuz(operand, habits.fp8)) continue;
    convert_to_fnuz(operand, load_elements, load_scales);
    request.options.conversions.push_back(fmt::format(
        "the e4m3 {} is converted as vLLM does it: its bytes are read as e4m3fnuz, and its scales "
        "are doubled. Only a NaN changes its value, to 240 or -240",
        side == Side::a ? "input" : "weight"));
  }
}

/// With what the epilogue takes, as far as it is given. A scale that stays on a GPU counts as 1.
GemmOptions epilogue_options(const Request& request, const Remote& remote, DeviceScales& kept) {
  GemmOptions options = request.options;
  Extras& extras = options.extras = {};
  const LoadTensor& load = remote.load;
  const auto number = [&](const std::optional<Tensor>& scale, std::optional<Matrix>& on_device) {
    if (!scale) return 1.0F;
    // A profile's platform is told of a float that is not fp32.
    const auto format = format_of(scale->type);
    if (format && format != Format::fp32) options.scale_format = *format;
    if (!remote.is_on_gpu(*scale) || !format || scale->size() != 1)
      return to_scale(load ? load(*scale) : *scale);
    on_device = view_of(*scale, *format);
    return 1.0F;
  };
  options.scale_a = number(request.a.scale, kept.a);
  options.scale_b = number(request.b.scale, kept.b);
  options.scale_result = number(request.scale_result, kept.result);
  if (request.a.line_scales) extras.row_scales = line_scales_of(*request.a.line_scales, load);
  if (request.b.line_scales) extras.column_scales = line_scales_of(*request.b.line_scales, load);
  if (request.bias) extras.bias = bias_of(*request.bias, options.out_dtype, load);
  return options;
}

PreparedProduct prepare(const Request& given, SpellOption spell, const LoadTensor& load_elements,
                        const Remote& remote) {
  const GemmShape shape = product_shape(given, spell);
  const auto [m, n, k] = shape.sizes;
  const Habits habits = habits_of(given.options);
  Request request = completed(given, shape.sizes);
  convert_checkpoints(request, habits, load_elements, remote.load);
  DeviceScales kept;
  GemmOptions options = epilogue_options(request, remote, kept);
  options.sparse_a = options.sparse_a || request.prune;

  const Recipe of_a = own_recipe(request.a, options_on(request, Side::a).format, k);
  const Recipe of_b = own_recipe(request.b, options_on(request, Side::b).format, k);
  std::optional<Recipe> found =
      request.b.saved.recipe ? request.b.saved.recipe : request.a.saved.recipe;
  if (!found) found = recipe_of_pair(of_a, of_b);
  const bool has_lines = is_rowwise(of_a) || is_rowwise(of_b);
  if (options.recipe && found) options.recipe = recipe_given(*options.recipe, *found);
  const Recipe recipe =
      options.recipe.value_or(found.value_or(has_lines ? Recipe::rowwise : Recipe::tensorwise));
  Input a =
      prepare_operand(request, Side::a, recipe, habits, k, spell, {load_elements, remote}, options);
  Input b =
      prepare_operand(request, Side::b, recipe, habits, k, spell, {load_elements, remote}, options);
  b.operand = b.operand.transposed();
  if (found && !options.recipe)
    options.recipe = recipe_for_formats(*found, a.operand.codes.format, b.operand.codes.format);
  if (request.c) options.extras.c = start_of(*request.c, m, remote.load);
  return {shape, std::move(a), std::move(b), std::move(options), std::move(kept)};
}

}  // namespace

PreparedProduct prepare_product(const Request& request, SpellOption spell, const Remote& remote) {
  return prepare(request, spell, remote.load, remote);
}

PreparedProduct outline_product(const Request& request, SpellOption spell, const Remote& remote) {
  bool is_cut_short = false;
  const auto leave_out = [&](Tensor elements) {
    is_cut_short = true;
    elements.data = nullptr;
    return elements;
  };
  PreparedProduct product = prepare(request, spell, leave_out, remote);
  product.is_outline = is_cut_short;
  return product;
}

Gemm bind_prepared(const PreparedProduct& product, const Plan& plan) {
  Gemm gemm = bind_host_operands(plan, product.a.operand.codes, product.b.operand.codes,
                                 product.options.extras);
  gemm.device_scales = product.device_scales;
  return gemm;
}

GemmOptions options_without_operands(const Request& given, const Shape& sizes) {
  const Request request = completed(given, sizes);
  DeviceScales none;
  GemmOptions options = epilogue_options(request, {}, none);
  for (const StoredOperand* operand : {&request.b, &request.a}) {
    if (operand->block_scales && !options.recipe)
      options.recipe = own_recipe(*operand, operand->format, sizes.k);
  }
  return options;
}

}  // namespace mmaemu::detail
