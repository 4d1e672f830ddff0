// Conversions, dot products and comparisons.
#include <fmt/format.h>

#include "bindings/operations.h"
#include "mmaemu/deviation.h"
#include "mmaemu/generate.h"
#include "support/strings.h"

namespace mmaemu::wasm {

Tensor as_values(Tensor tensor, std::optional<Format> stated) {
  if (tensor.type == ElementType::bits32 && !stated) stated = Format::fp32;
  const bool is_as_wide = stated && info(*stated).bytes == element_bytes(tensor.type);
  if (!is_bit_pattern(tensor.type) && !(is_signed_integer(tensor.type) && is_as_wide))
    return tensor;
  if (!stated || !is_as_wide) {
    throw InvalidArgumentError(fmt::format(
        "{} holds codes of {} bits, and needs their format, as in {{ data, shape, format }}",
        detail::quote(tensor.label), 8 * element_bytes(tensor.type)));
  }
  tensor.type = element_type(*stated);
  return tensor;
}

Json dot_call(Call& call) {
  accept_options(call, detail::Taker::dot);
  detail::Request request = read_options(call, detail::Taker::dot);
  for (const auto& [side, name] : {std::pair{detail::Side::a, "a"}, {detail::Side::b, "b"}})
    request.take_operand(side, {call.tensor(name), call.argument(name).format});
  const detail::DotRecord record = run_dot(request);

  Json plan = detail::to_json(record);
  Json result = call.give(record.result.d, {record.result.d.columns});
  result["trace"] = plan.contains("trace") ? std::move(plan["trace"]) : Json::array();
  plan.erase("trace");
  result["plan"] = std::move(plan);
  return result;
}

Json diff_call(Call& call) {
  call.accept({"format", "round", "places"});
  const auto places = call.options().find("places");
  const Tensor x = call.tensor("x");
  const Tensor y = call.tensor("y");
  if (const auto reason = detail::shape_mismatch(x, y)) throw InvalidArgumentError(*reason);
  return detail::to_json(detail::run_diff(x, y, call.format("format"), call.flag("round"),
                                          places ? places->integer(0, 1'000'000) : 10));
}

Json deviation_call(Call& call) {
  const Tensor x = as_values(call.tensor("x"));
  const Tensor reference = as_values(call.tensor("reference"));
  const auto format = call.argument("x").format ? call.argument("x").format : format_of(x.type);
  if (!format) throw InvalidArgumentError("x needs a format, in whose steps the ulps are counted");
  if (x.shape != reference.shape) {
    throw InvalidArgumentError(fmt::format("the shapes differ: x is {} and the reference is {}",
                                           detail::shape_text(x.shape),
                                           detail::shape_text(reference.shape)));
  }
  const Deviation found = deviation(to_operand(x, {format}).codes, reference);
  return {{"ulps", call.give(std::as_bytes(std::span(found.ulps)), "Float64Array")},
          {"misrounded", found.misrounded},
          {"non_finite", found.non_finite},
          {"error", detail::json_number(found.error)},
          {"shrinkage", detail::json_number(found.shrinkage)}};
}

Json encode_call(Call& call) {
  call.accept({"format", "round"});
  if (!call.format("format")) throw InvalidArgumentError("encode() needs a format, such as e4m3");
  const Tensor tensor = as_values(call.tensor("values"));
  const Operand operand =
      to_operand(tensor, {.format = call.format("format"),
                          .conversion = call.flag("round") ? Conversion::round : Conversion::exact,
                          .signed_are_values = true});
  Json json = call.give(operand.codes, tensor.shape);
  json["rounded"] = operand.changed;
  return json;
}

Json decode_call(Call& call) {
  const Argument given = call.argument("codes");
  const Tensor codes =
      as_values(given.has_companions ? call.tensor("codes") : call.load(given.tensor));
  Json json = call.give(
      to_operand(codes, {.format = Format::fp32, .signed_are_values = true}).codes, codes.shape);
  if (given.scale) json["scale"] = detail::json_number(*given.scale);
  return json;
}

Json random_call(Call& call) {
  call.accept({"shape", "format", "seed", "stream"});
  const detail::JsonField& options = call.options();
  Tensor layout;
  double elements = 1;
  for (const detail::JsonField& size : options.at("shape").items(64)) {
    elements *= static_cast<double>(layout.shape.emplace_back(size.integer(0, max_dimension)));
  }
  const Format format = call.format("format").value_or(Problem().a_format);
  layout.type = element_type(format);
  check_fits(detail::shape_text(layout.shape), elements * info(format).bytes);
  bytes_of(layout);

  std::uint64_t seed = 0;
  if (const auto given = options.find("seed")) {
    seed = given->is_text() ? detail::parse_seed(given->text(), camel_case)
                            : given->integer(0, (std::int64_t{1} << 53) - 1);
  }
  const auto stream = options.find("stream");
  return call.give(random_matrix(layout.rows(), layout.columns(), format, seed,
                                 stream ? stream->integer(0, UINT32_MAX) : 0),
                   layout.shape);
}

}  // namespace mmaemu::wasm
