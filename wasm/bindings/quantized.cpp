// Operands that carry their scales: making and converting them.
#include "bindings/operations.h"
#include "bindings/product.h"
#include "plan/extras.h"

namespace mmaemu::wasm {
namespace {

std::vector<std::int64_t> with_columns(std::vector<std::int64_t> shape, std::int64_t columns) {
  if (!shape.empty()) shape.back() = columns;
  return shape;
}

std::vector<std::int64_t> given_shape(const Call& call) {
  return call.argument("operand").tensor.shape;
}

Json give_prepared(Call& call, const detail::PreparedProduct& product, detail::Side side) {
  const bool is_a = side == detail::Side::a;
  const detail::Input& input = is_a ? product.a : product.b;
  const GemmOptions& options = product.options;
  const Extras& extras = options.extras;
  const Quantized operand =
      is_a ? Quantized{input.operand.codes, Recipe::tensorwise,    options.scale_a,
                       extras.row_scales,   extras.block_scales_a, extras.a_positions}
           : Quantized{input.operand.codes.transposed(),
                       Recipe::tensorwise,
                       options.scale_b,
                       extras.column_scales,
                       extras.block_scales_b,
                       {},
                       extras.b_tables};
  Json json = give_quantized(call, operand,
                             is_a || input.shape.size() == 1
                                 ? input.shape
                                 : std::vector<std::int64_t>{operand.codes.rows, 0});
  if (options.recipe) json["recipe"] = name(*options.recipe);
  json["rows_along_k"] = true;
  json["rounded"] = input.operand.changed;
  return json;
}

}  // namespace

Json give_quantized(Call& call, const Quantized& operand, std::vector<std::int64_t> shape) {
  Json json = operand.tables ? call.give_bytes(operand.codes) : call.give(operand.codes);
  json["shape"] = with_columns(std::move(shape), operand.codes.columns);
  if (operand.input_scale) json["input_scale"] = detail::json_number(*operand.input_scale);
  json["scale"] = detail::json_number(operand.scale.value_or(1));
  if (operand.recipe != Recipe::tensorwise) json["recipe"] = name(operand.recipe);
  if (operand.line_scales) json["scales"] = call.give(*operand.line_scales);
  if (operand.block_scales) json["blockScales"] = call.give(*operand.block_scales);
  if (operand.input_scales) json["inputScales"] = call.give(*operand.input_scales);
  if (operand.positions) json["positions"] = call.give_bytes(*operand.positions);
  if (operand.tables) json["tables"] = call.give(*operand.tables);
  return json;
}

Quantized given_quantized(const Call& call) {
  detail::StoredOperand operand = call.stored("operand");
  operand.elements = call.load(operand.elements);
  if (!operand.tables && !operand.block_scales) operand.elements = as_values(operand.elements);
  return settle(operand, std::nullopt);
}

Json quantize_call(Call& call) {
  call.accept({"format", "recipe", "tiles", "scale"});
  const Tensor values = as_values(call.tensor("values"));
  const QuantizeOptions options{call.format("format"), call.recipe().value_or(Recipe::tensorwise),
                                call.flag("tiles"), call.scale("scale")};
  return give_quantized(call, quantize(values, options), values.shape);
}

Json compress_call(Call& call) {
  call.accept({"form"});
  const std::string form = call.text("form");
  if (form != "sparse" && form != "lookup")
    throw InvalidArgumentError(R"(compress() takes the form "sparse" or "lookup")");
  const Quantized operand = given_quantized(call);
  return give_quantized(call, form == "sparse" ? pruned(operand) : packed_for_lookup(operand),
                        given_shape(call));
}

Json dequantize_call(Call& call) {
  const Tensor values = dequantize(given_quantized(call));
  return {{"data", call.give(bytes_of(values), array_name(values.type))},
          {"shape", with_columns(given_shape(call), values.columns())}};
}

Json outline_call(Call& call) {
  const detail::PreparedProduct product = outline_of(product_request(call));
  const Problem problem = product.problem();
  const Recipe recipe = detail::choose_inputs(problem, product.options).recipe;
  detail::check_shapes(problem, recipe, product.options.extras);
  return {{"a", detail::to_json(product.a)},
          {"b", detail::to_json(product.b)},
          {"M", problem.m},
          {"N", problem.n},
          {"K", problem.k},
          {"a_format", name(problem.a_format)},
          {"b_format", name(problem.b_format)},
          {"recipe", name(recipe)}};
}

Json prepare_call(Call& call) {
  const detail::PreparedProduct product = read_product(call);
  return {{"a", give_prepared(call, product, detail::Side::a)},
          {"b", give_prepared(call, product, detail::Side::b)}};
}

}  // namespace mmaemu::wasm
