// Reading and writing files' bytes. A call has one file as "bytes", or a model's files by their
// names.
#include "bindings/operations.h"
#include "files/codecs.h"
#include "request/checkpoint.h"
#include "support/memory.h"
#include "support/naming.h"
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

Json give_file(Call& call, FileKind kind, std::span<const NamedMatrix> tensors) {
  std::vector<std::byte> file;
  write_tensors(kind, tensors, [&](std::span<const std::byte> piece) {
    file.insert(file.end(), piece.begin(), piece.end());
  });
  return call.give(file, "Uint8Array");
}

Json give_tensor(Call& call, Tensor tensor, std::vector<std::string> notes = {}) {
  if (is_bit_pattern(tensor.type)) notes.emplace_back("the file does not say its codes' format");
  if (tensor.type == ElementType::boolean) {
    const Matrix values = to_operand(tensor, {Format::fp32}).codes;
    tensor = {ElementType::fp32, tensor.shape, false, values.data, values.owner};
  }
  Json json{{"data", give_elements(call, tensor)}, {"shape", tensor.shape}, {"notes", notes}};
  if (const auto format = format_of(tensor.type)) json["format"] = name(*format);
  if (tensor.is_unpacked) json["unpacked"] = true;
  return json;
}

/// What the options name: a tensor, in one file or among several.
class Source {
 public:
  explicit Source(Call& call) : call_(call) {
    call.accept({"fileName", "tensorName", "header", "index"});
    const auto text = [&](const char* key) {
      const auto field = call.options().find(key);
      return field ? field->text() : "";
    };
    location_ = detail::parse_location(text("fileName"));
    if (location_.tensor.empty()) location_.tensor = text("tensorName");
  }

  /// Errors name the file, if it has a name.
  template <class Work>
  [[nodiscard]] Json named(Work work) const {
    return location_.path.empty() ? work()
                                  : detail::naming(detail::printable(location_.path), work);
  }

  [[nodiscard]] const std::string& tensor() const { return location_.tensor; }

  /// Nothing for a file of another kind.
  [[nodiscard]] std::optional<detail::Shards> shards() const {
    const auto open = [this](const std::string& file) {
      const Tensor bytes = call_.tensor(call_.has("bytes") ? "bytes" : file);
      return detail::FileBytes{bytes_of(bytes), bytes.owner};
    };
    if (!call_.has("bytes"))
      return detail::Shards({[this] { return call_.argument_names(); }, open}, location_.path);
    const std::string file =
        location_.path.empty() ? std::string(detail::shard_ending) : location_.path;
    if (file_kind(file) != FileKind::safetensors) return std::nullopt;
    return detail::Shards({[file] { return std::vector{file}; }, open}, file);
  }

  [[nodiscard]] Json plain_tensor() const {
    const auto flag = [&](const char* key) {
      const auto field = call_.options().find(key);
      return field ? std::optional(field->boolean()) : std::nullopt;
    };
    const Tensor bytes = call_.tensor("bytes");
    auto [tensor, notes] = read_tensor(file_kind(location_.path), bytes_of(bytes), bytes.owner, {},
                                       {flag("header"), flag("index")});
    return give_tensor(call_, std::move(tensor), std::move(notes));
  }

 private:
  Call& call_;
  detail::Location location_;
};

/// With `as_quantized` it is what quantize() would give, even if it has nothing beside it.
Json read_with_companions(Call& call, bool as_quantized) {
  call.accept({"format", "recipe"});
  const Source source(call);
  return source.named([&] {
    auto shards = source.shards();
    if (!shards) return source.plain_tensor();
    const auto [operand, companions, notes] =
        read_stored(*shards, source.tensor(), detail::printable(source.tensor()),
                    {call.format("format"), call.recipe()});
    const bool has_codes = operand.has_companions() || as_quantized;
    Json json = has_codes
                    ? give_quantized(call, settle(operand, call.recipe()), operand.elements.shape)
                    : give_tensor(call, operand.elements);
    if (!as_quantized) {
      if (has_codes) json["notes"] = Json::array();
      for (const std::string& note : notes) json["notes"].push_back(note);
      json["companions"] = companions;
    }
    const bool shows_it = operand.line_scales || operand.block_scales || operand.tables;
    if (operand.rows_along_k && !(as_quantized && shows_it)) json["rows_along_k"] = true;
    if (operand.has_scales_by_matrix) json["scales_by_matrix"] = true;
    const auto& [recipe, bias, c, scale_result] = operand.saved;
    if (recipe) json["options"]["recipe"] = name(*recipe);
    if (bias) json["options"]["bias"] = give_tensor(call, *bias);
    if (c) json["options"]["c"] = give_tensor(call, *c);
    if (scale_result)
      json["options"]["scale_result"] = detail::json_number(to_scale(*scale_result));
    return json;
  });
}

}  // namespace

Json read_file(Call& call) {
  const Source source(call);
  return source.named([&] {
    auto shards = source.shards();
    return shards ? give_tensor(call, shards->read(shards->find(source.tensor())))
                  : source.plain_tensor();
  });
}

Json read_operand(Call& call) { return read_with_companions(call, false); }
Json read_quantized(Call& call) { return read_with_companions(call, true); }

Json list_file(Call& call) { return Source(call).shards().value().names_from(""); }

Json write_file(Call& call) {
  call.accept({"fileName"});
  const std::string file_name = call.options().at("fileName").text();
  return detail::naming(detail::printable(file_name), [&] {
    const FileKind kind = file_kind(file_name);
    std::vector<NamedMatrix> tensors;
    for (const std::string& name : call.argument_names()) {
      const Tensor tensor = as_values(call.tensor(name));
      const Format format = format_of(tensor.type).value_or(Format::fp32);
      tensors.push_back({name,
                         to_operand(tensor, {.format = format, .signed_are_values = true}).codes,
                         tensor.shape});
    }
    return give_file(call, kind, tensors);
  });
}

Json write_quantized(Call& call) {
  call.accept({"tensorName"});
  Quantized operand = given_quantized(call);
  if (operand.scale == 1 && operand.recipe != Recipe::tensorwise) operand.scale.reset();
  return give_file(call, FileKind::safetensors,
                   checkpoint_tensors(operand, call.options().at("tensorName").text(),
                                      call.argument("operand").tensor.shape));
}

}  // namespace mmaemu::wasm
