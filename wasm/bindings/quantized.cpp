// Operands that carry their scales: making, reading and writing them.
#include "bindings/operations.h"
#include "files/codecs.h"
#include "request/checkpoint.h"
#include "support/strings.h"

namespace mmaemu::wasm {
namespace {

std::vector<std::int64_t> with_columns(std::vector<std::int64_t> shape, std::int64_t columns) {
  if (!shape.empty()) shape.back() = columns;
  return shape;
}

/// `shape` has its leading dimensions.
Json give_quantized(Call& call, const Quantized& operand, const std::vector<std::int64_t>& shape) {
  Json json = operand.tables ? call.give_bytes(operand.codes) : call.give(operand.codes);
  json["shape"] = with_columns(shape, operand.codes.columns);
  json["scale"] = detail::json_number(operand.scale.value_or(1));
  if (operand.recipe != Recipe::tensorwise) json["recipe"] = name(operand.recipe);
  if (operand.line_scales) json["scales"] = call.give(*operand.line_scales);
  if (operand.block_scales) json["blockScales"] = call.give(*operand.block_scales);
  if (operand.positions) json["positions"] = call.give_bytes(*operand.positions);
  if (operand.tables) json["tables"] = call.give(*operand.tables);
  return json;
}

/// The argument "operand".
Quantized given_quantized(const Call& call) {
  detail::StoredOperand operand = call.stored("operand");
  operand.elements = call.load(operand.elements);
  if (!operand.tables && !operand.block_scales) operand.elements = as_values(operand.elements);
  return settle(operand, call.argument("operand").recipe);
}

std::vector<std::int64_t> given_shape(const Call& call) {
  return call.argument("operand").tensor.shape;
}

}  // namespace

Json quantize_call(Call& call) {
  call.accept({"format", "recipe", "tiles"});
  const Tensor values = as_values(call.tensor("values"));
  const QuantizeOptions options{call.format("format"), call.recipe().value_or(Recipe::tensorwise),
                                call.flag("tiles")};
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

Json read_quantized(Call& call) {
  call.accept({"tensorName", "format", "recipe"});
  const std::string name = call.options().at("tensorName").text();
  const Tensor file = call.tensor("bytes");
  detail::StoredOperand operand{
      read_tensor(FileKind::safetensors, bytes_of(file), file.owner, name).tensor,
      call.format("format")};
  operand.elements.label = detail::printable(name);
  read_companions(bytes_of(file), file.owner, name, operand);
  return give_quantized(call, settle(operand, call.recipe()), operand.elements.shape);
}

Json write_quantized(Call& call) {
  call.accept({"tensorName"});
  Quantized operand = given_quantized(call);
  if (operand.scale == 1 && operand.recipe != Recipe::tensorwise) operand.scale.reset();
  return give_file(
      call, FileKind::safetensors,
      checkpoint_tensors(operand, call.options().at("tensorName").text(), given_shape(call)));
}

}  // namespace mmaemu::wasm
