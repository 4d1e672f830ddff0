// Conversions, files, dot products and comparisons.
#include <fmt/format.h>

#include "bindings/operations.h"
#include "files/codecs.h"
#include "mmaemu/deviation.h"
#include "mmaemu/generate.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::wasm {
namespace {

/// JavaScript's tensors are row-major, and a file's need not be.
Json give_elements(Call& call, const Tensor& tensor) {
  if (!tensor.column_major) return call.give(bytes_of(tensor), array_name(tensor.type));
  const std::span<const std::byte> stored = bytes_of(tensor);
  const int size = element_bytes(tensor.type);
  const std::int64_t rows = tensor.rows();
  const std::int64_t columns = tensor.columns();
  std::vector<std::byte> bytes(stored.size());
  for (std::int64_t i = 0; i < rows * columns; ++i) {
    std::memcpy(&bytes[i * size], &stored[(i % columns * rows + i / columns) * size], size);
  }
  return call.give(bytes, array_name(tensor.type));
}

}  // namespace

Tensor as_values(Tensor tensor, std::optional<Format> stated) {
  if (!is_bit_pattern(tensor.type)) return tensor;
  if (tensor.type == ElementType::bits32) stated = Format::fp32;  // Whatever they are to become.
  if (!stated || info(*stated).bytes != element_bytes(tensor.type)) {
    throw InvalidArgumentError(fmt::format(
        "{} holds codes of {} bits, and needs their format, as in {{ data, shape, format }}",
        detail::quote(tensor.label), 8 * element_bytes(tensor.type)));
  }
  tensor.type = element_type(*stated);
  return tensor;
}

Json dot_call(Call& call) {
  call.accept({"profile", "preset", "gpu", "aFormat", "bFormat", "accumulator", "round", "trace",
               "row", "recipe", "blockScaleA", "blockScaleB"});
  const auto format_of = [&](const std::string& name) {
    const auto stated = call.format(name + "Format");
    return stated ? stated : call.argument(name).format;
  };
  detail::DotRequest request{{.preset = preset_text(call),
                              .profile = call.text("profile"),
                              .gpu = call.text("gpu"),
                              .catalog = catalog()},
                             format_of("a"),
                             format_of("b"),
                             call.flag("round"),
                             call.flag("trace")};
  request.options.accumulator = call.format("accumulator").value_or(request.options.accumulator);
  if (const auto row = call.options().find("row")) request.row = row->integer(0, max_dimension);
  if (call.has("scaleA") || call.has("scaleB"))
    throw InvalidArgumentError("a dot product has no epilogue, and so takes only block scales");
  request.options.recipe = call.recipe();
  request.block_scales_a = call.optional_tensor("blockScaleA");
  request.block_scales_b = call.optional_tensor("blockScaleB");
  const detail::DotRecord record =
      run_dot(call.tensor("a"), call.tensor("b"), call.optional_tensor("c"), request);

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
  const Operand operand = to_operand(
      tensor, {call.format("format"), call.flag("round") ? Conversion::round : Conversion::exact});
  Json json = call.give(operand.codes, tensor.shape);
  json["rounded"] = operand.changed;
  return json;
}

Json decode_call(Call& call) {
  const Argument given = call.argument("codes");
  const Tensor codes =
      as_values(given.has_companions ? call.tensor("codes") : call.load(given.tensor));
  Json json = call.give(to_operand(codes, {Format::fp32}).codes, codes.shape);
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

Json read_file(Call& call) {
  call.accept({"fileName", "tensorName"});
  detail::Location location = detail::parse_location(call.options().at("fileName").text());
  if (location.tensor.empty()) location.tensor = call.text("tensorName");
  return detail::naming(detail::printable(location.path), [&] {
    const FileKind kind = file_kind(location.path);
    const Tensor bytes = call.tensor("bytes");
    auto [tensor, notes] = read_tensor(kind, bytes_of(bytes), bytes.owner, location.tensor);
    if (is_bit_pattern(tensor.type)) notes.emplace_back("the file does not say its codes' format");
    if (tensor.type == ElementType::boolean) {
      const Matrix values = to_operand(tensor, {Format::fp32}).codes;
      tensor = {ElementType::fp32, tensor.shape, false, values.data, values.owner};
    }
    Json json{{"data", give_elements(call, tensor)}, {"shape", tensor.shape}, {"notes", notes}};
    if (const auto format = format_of(tensor.type)) json["format"] = name(*format);
    return json;
  });
}

Json list_file(Call& call) { return safetensors_names(bytes_of(call.tensor("bytes"))); }

Json give_file(Call& call, FileKind kind, std::span<const NamedMatrix> tensors) {
  std::vector<std::byte> file;
  write_tensors(kind, tensors, [&](std::span<const std::byte> piece) {
    file.insert(file.end(), piece.begin(), piece.end());
  });
  return call.give(file, "Uint8Array");
}

Json write_file(Call& call) {
  call.accept({"fileName"});
  const std::string file_name = call.options().at("fileName").text();
  return detail::naming(detail::printable(file_name), [&] {
    const FileKind kind = file_kind(file_name);
    std::vector<NamedMatrix> tensors;
    for (const std::string& name : call.argument_names()) {
      const Tensor tensor = as_values(call.tensor(name));
      const Format format = format_of(tensor.type).value_or(Format::fp32);
      tensors.push_back({name, to_operand(tensor, {format}).codes, tensor.shape});
    }
    return give_file(call, kind, tensors);
  });
}

}  // namespace mmaemu::wasm
