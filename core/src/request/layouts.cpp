#include "request/layouts.h"

#include <algorithm>
#include <span>

namespace mmaemu::detail {
namespace {

/// In a pattern, * stands for the name of the codes without the layout's ending.
struct Part {
  std::string_view pattern;
  Role role;
  Trait trait = Trait::none;
};

enum LayoutFlag { for_any_width = 1, needs_scales = 2, packed = 4, block_axis = 8, described = 16 };

struct Layout {
  std::string_view ending;
  std::span<const Part> parts;
  std::string_view family;  ///< every tensor whose name starts so must have a role
  int flags = 0;
};

// clang-format off
constexpr auto usual_parts = std::to_array<Part>({
    {"*_scale", Role::scales},                               // compressed-tensors, ModelOpt, AutoFP8, ComfyUI
    {"*_scale_inv", Role::scales, Trait::tiles},             // DeepSeek-V3, Transformers
    {"*_scale_2", Role::tensor_scale},                       // ModelOpt, ComfyUI
    {"*_global_scale", Role::tensor_scale, Trait::divides},  // compressed-tensors
    {"*_positions", Role::positions},                        // mmaemu quantize
    {"*_tables", Role::tables},
    {"scale_*", Role::saved_scales},                         // mmaemu gemm --save-operands
    {"block_scale_*", Role::scales, Trait::tiles},
});
constexpr auto layer_parts = std::to_array<Part>({
    {"*.input_scale", Role::input_scale},                         // compressed-tensors, ModelOpt, AutoFP8
    {"*.input_global_scale", Role::input_scale, Trait::divides},  // compressed-tensors
    {"*.scale", Role::scales, Trait::tiles},                      // DeepSeek-V4
    {"*.qscale_weight", Role::scales},                            // Mistral
    {"*.qscale_act", Role::input_scale},
    {"*.activation_scale", Role::input_scale},                    // Transformers
    {"*.scale_weight", Role::scales},                             // ComfyUI
    {"*.scale_input", Role::input_scale},
    {"*.comfy_quant", Role::marker},
    {"*.bias", Role::unrelated},
    {"*.k_scale", Role::unrelated},                               // of the attention cache
    {"*.v_scale", Role::unrelated},
});
constexpr auto fused_parts = std::to_array<Part>({
    {"*_input_scale", Role::input_scale},  // vLLM's w13_weight
});
constexpr auto torchao_parts = std::to_array<Part>({
    {"*_scale", Role::scales},
    {"*_per_tensor_scale", Role::tensor_scale},
    {"*_act_per_tensor_scale", Role::input_scale},
});
constexpr auto gpt_oss_parts = std::to_array<Part>({
    {"*_scales", Role::scales},
    {"*_bias", Role::unrelated},
});

/// Every row whose ending fits applies.
constexpr auto layouts = std::to_array<Layout>({
    {"", usual_parts, "", for_any_width},
    {"_packed", usual_parts, "*_", needs_scales | packed},
    {"_weight", fused_parts, ""},
    {"_qdata", torchao_parts, "*_", needs_scales | packed | described},
    {"_blocks", gpt_oss_parts, "*_", needs_scales | packed | block_axis},
    {".weight", layer_parts, "*."},
    {".weight_packed", layer_parts, "*."},
    {"._weight_qdata", layer_parts, "*."},
    {".qweight", {}, "*.", needs_scales},  // GPTQ and AWQ, whose integers are not modelled
    {":qdata", {}, "*:", needs_scales},    // early torchao
});
// clang-format on

/// `stem` starts with a dot, so that a layer's name may be empty.
std::string filled(std::string_view pattern, const std::string& stem) {
  const std::size_t star = pattern.find('*');
  if (star > 0) return std::string(pattern.substr(0, star)) + stem.substr(1);
  return (stem + std::string(pattern.substr(1))).substr(1);
}

/// Whether `other` is named like a scale or a zero point, and belongs to no tensor but `name`.
bool may_scale(const Shards& shards, const std::string& name, const std::string& other,
               std::size_t from) {
  const std::size_t word = std::min(other.find("scale", from), other.find("zero", from));
  if (word == std::string::npos) return false;
  const std::size_t after = other.find('_', word);
  // The X of X_scale, and of scale_X.
  const std::array owners{
      other.substr(0, std::max<std::size_t>(word, 1) - 1),
      after == std::string::npos ? "" : other.substr(0, from) + other.substr(after + 1)};
  return std::ranges::count(owners, name) > 0 || !(shards.has(owners[0]) || shards.has(owners[1]));
}

/// Possible scales whose names go on from `name` or, if it has none, lie beside it.
std::vector<std::string> suspects(const Shards& shards, const std::string& name, bool has_scales) {
  std::vector<std::string> found;
  const auto search = [&](const std::string& start) {
    for (const std::string& other : shards.names_from(start)) {
      if (may_scale(shards, name, other, start.size())) found.push_back(other);
    }
  };
  search(name + "_");
  search(name + ".");
  if (has_scales) return found;
  if (const std::size_t dot = name.rfind('.'); dot == std::string::npos) {
    if (shards.has("scale")) found.emplace_back("scale");
  } else {
    search(name.substr(0, dot + 1));
    // Those of deeper layers are their own.
    std::erase_if(found, [&](const std::string& other) {
      return !other.starts_with(name) && other.rfind('.') != dot;
    });
  }
  return found;
}

bool has_name_like(const Shards& shards, std::string_view pattern) {
  return std::ranges::any_of(shards.names_from(""), [&](const std::string& other) {
    return pattern.starts_with('*') && other.ends_with(pattern.substr(1));
  });
}

}  // namespace

const Companion* Family::find(Role role) const {
  const auto found = std::ranges::find(companions, role, &Companion::role);
  return found != companions.end() ? &*found : nullptr;
}

Family family_of(const Shards& shards, const std::string& name, bool is_narrow) {
  Family family;
  std::vector<std::string> members;
  const std::string dotted = "." + name;
  for (const auto& [ending, parts, prefix, flags] : layouts) {
    if (!dotted.ends_with(ending) || !(is_narrow || (flags & for_any_width) != 0)) continue;
    const std::string stem = dotted.substr(0, dotted.size() - ending.size());
    for (const auto& [pattern, role, trait] : parts) {
      const std::string other = filled(pattern, stem);
      if (!shards.has(other)) {
        const bool is_optional = role == Role::input_scale || role == Role::marker;
        if (is_optional && !shards.missing_shard().empty() && has_name_like(shards, pattern))
          family.lacks = other;
        continue;
      }
      members.push_back(other);
      if (role == Role::unrelated || family.find(role) == nullptr)
        family.companions.push_back({other, role, trait});
    }
    if (const std::string start = prefix.empty() ? "" : filled(prefix, stem); !start.empty()) {
      std::ranges::copy(shards.names_from(start), std::back_inserter(members));
      if (start.ends_with('.')) family.layer = stem.substr(1);
    }
    family.needs_scales = family.needs_scales || (flags & needs_scales) != 0;
    family.is_packed = family.is_packed || (flags & packed) != 0;
    family.has_block_axis = family.has_block_axis || (flags & block_axis) != 0;
    family.is_described = family.is_described || (flags & described) != 0;
  }
  if (is_narrow) {
    const bool has_scales =
        family.find(Role::scales) != nullptr || family.find(Role::saved_scales) != nullptr;
    std::ranges::copy(suspects(shards, name, has_scales), std::back_inserter(members));
  }
  for (const std::string& other : members) {
    if (other != name && std::ranges::count(family.companions, other, &Companion::name) == 0 &&
        std::ranges::count(family.strangers, other) == 0) {
      family.strangers.push_back(other);
    }
  }
  return family;
}

}  // namespace mmaemu::detail
