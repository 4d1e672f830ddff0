#include "request/markers.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "files/codecs.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

using nlohmann::json;
using NamedMarking = std::pair<std::string_view, Marking>;

// clang-format off
constexpr auto comfy_formats = std::to_array<NamedMarking>({
    {"float8_e4m3fn", {true, Format::e4m3}},
    {"float8_e5m2", {true, Format::e5m2}},
    {"mxfp8", {true, Format::e4m3, Recipe::mx, false, true}},
    {"nvfp4", {true, Format::e2m1, Recipe::nvfp4, true, true}},
});
constexpr auto torchao_types = std::to_array<NamedMarking>({
    {"Float8Tensor", {true}},
    {"MXTensor", {true}},
    {"NVFP4Tensor", {true, Format::e2m1, Recipe::nvfp4, false, false, true}},
});
// clang-format on

json object_in(std::string_view text, const std::string& source) {
  json parsed = json::parse(text, nullptr, false);
  if (!parsed.is_object()) throw InvalidArgumentError(quote(source) + " is not a JSON object");
  return parsed;
}

/// Null if there is none.
const json& member(const json& object, std::string_view key) {
  static const json none;
  const auto found = object.find(key);
  return found != object.end() ? *found : none;
}

/// The value if it is text, and otherwise the text that it has under `key`.
std::string text_of(const json& value, const char* key) {
  if (value.is_string()) return value.get<std::string>();
  return member(value, key).is_string() ? member(value, key).get<std::string>() : "";
}

Marking known_marking(std::span<const NamedMarking> known, const std::string& declared,
                      const std::string& source) {
  const auto found = std::ranges::find(known, declared, &NamedMarking::first);
  if (found != known.end()) return found->second;
  throw InvalidArgumentError(fmt::format(
      "{} declares the layout {}, which is not modelled; these are: {}", quote(source),
      quote(declared), join(known, [](const NamedMarking& each) { return each.first; })));
}

std::optional<Marking> comfy_marking(Shards& shards, const std::string& name,
                                     const Family& family) {
  if (const Companion* marker = family.find(Role::marker)) {
    const Tensor bytes = shards.read({marker->name});
    const json facts =
        object_in({static_cast<const char*>(bytes.data), data_bytes(bytes)}, marker->name);
    return known_marking(comfy_formats, text_of(facts, "format"), marker->name);
  }
  const std::string key = "_quantization_metadata";
  const std::string text = family.layer.empty() ? "" : shards.metadata(name, key);
  if (text.empty()) return std::nullopt;
  const json facts = object_in(text, key);
  // The keys or the tensors may lack the prefix under which a model is stored in a larger file.
  const std::string& layer = family.layer;
  std::optional<std::string> declared;
  for (const auto& item : member(facts, "layers").items()) {
    const std::string& other = item.key();
    if (other == layer ||
        (!declared && (other.ends_with("." + layer) || layer.ends_with("." + other))))
      declared = text_of(item.value(), "format");
  }
  return declared ? std::optional(known_marking(comfy_formats, *declared, key)) : std::nullopt;
}

/// The tensor L._weight_qdata is described under L.weight.
std::optional<Marking> torchao_marking(Shards& shards, const std::string& name) {
  const std::size_t own = name.rfind('.') + 1;
  if (!name.ends_with("_qdata") || name[own] != '_' || own == name.rfind('_')) return std::nullopt;
  const std::string key = name.substr(0, name.rfind('_')).erase(own, 1);
  const std::string text = shards.metadata(name, key);
  if (text.empty()) return std::nullopt;
  const json facts = object_in(text, key);
  Marking marking = known_marking(torchao_types, text_of(facts, "_type"), key);
  marking.is_swizzled = member(member(facts, "_data"), "is_swizzled_scales") == true;
  const std::string type = text_of(member(member(facts, "_data"), "elem_dtype"), "_data");
  if (!type.empty())
    marking.format = parse_format(type.starts_with("fp6_") ? type.substr(4) : type);
  return marking;
}

}  // namespace

Marking marking_of(Shards& shards, const std::string& name, const Family& family) {
  if (const std::string recipe = shards.metadata(name, recipe_key(name)); !recipe.empty())
    return {.recipe = parse_recipe(recipe), .may_lack_tensor_scale = true};
  if (const auto marking = comfy_marking(shards, name, family)) return *marking;
  return torchao_marking(shards, name).value_or(Marking{});
}

}  // namespace mmaemu::detail
