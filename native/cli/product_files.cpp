#include "cli/product_files.h"

#include <fmt/format.h>

#include "cli/inputs.h"
#include "cli/options.h"
#include "files/codecs.h"

namespace mmaemu::cli {
namespace {

using detail::Side;

std::optional<Tensor> read_scale(const char* option, const Text& given, const TextOptions& text) {
  if (!given) return std::nullopt;
  if (const auto number = parse_float(*given)) return detail::tensor_of(*number);
  return detail::naming(fmt::format("{} takes a number or a file", option),
                        [&] { return read_input(*given, text); });
}

}  // namespace

detail::StoredOperand read_operand(Side side, const UnitArguments& unit, const FileArguments& files,
                                   bool has_scale) {
  const bool is_a = side == Side::a;
  const Text& location = is_a ? files.a : files.b;
  const Text& block_scales = is_a ? files.block_scale_a : files.block_scale_b;
  const detail::StoredOptions options{stated_format(is_a ? unit.a_format : unit.b_format),
                                      stated_recipe(unit.recipe), is_a ? "a_format" : "b_format",
                                      is_a ? "scale_a" : "scale_b", has_scale || block_scales};
  detail::StoredOperand operand = location ? read_stored(*location, options, unit.text)
                                           : detail::StoredOperand{.format = options.format};
  if (block_scales) operand.replace_block_scales(read_input(*block_scales, unit.text));
  return operand;
}

detail::ProductRequest read_epilogue(const PlanArguments& arguments, const GemmOptions& options) {
  const TextOptions& text = arguments.text;
  detail::ProductRequest request{
      .bias = read_optional(arguments.bias, text),
      .options = options,
      .scale_result = read_scale("--scale-result", arguments.scale_result, text),
      .tf32_rounding = stated_rounding(arguments.tf32_rounding)};
  if (auto scale = read_scale("--scale-a", arguments.scale_a, text))
    request.scales[0] = {std::move(*scale)};
  if (auto scale = read_scale("--scale-b", arguments.scale_b, text))
    request.scales[1] = {std::move(*scale)};
  return request;
}

detail::ProductRequest read_product(const ProductArguments& arguments, const GemmOptions& options) {
  const TextOptions& text = arguments.text;
  detail::ProductRequest request = read_epilogue(arguments, options);
  request.transpose_b = arguments.transpose_b;
  request.conversion = detail::choose_conversion(arguments.round, arguments.quantize, flag_of);
  request.prune = arguments.prune;
  request.c = read_optional(arguments.c, text);
  request.a = read_operand(Side::a, arguments, arguments, arguments.scale_a.has_value());
  request.b = read_operand(Side::b, arguments, arguments, arguments.scale_b.has_value());
  if (arguments.a_positions) request.a.positions = read_input(*arguments.a_positions, text);
  if (arguments.b_tables) request.b.tables = read_input(*arguments.b_tables, text);
  return request;
}

}  // namespace mmaemu::cli
