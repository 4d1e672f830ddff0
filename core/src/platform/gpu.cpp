// Which preset models which GPU. AMD's are listed in amd_gpu.cpp.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "mmaemu/error.h"
#include "mmaemu/profile.h"
#include "platform/amd_gpu.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

constexpr std::string_view to_tf32 = "fp16 bf16 tf32";
constexpr std::string_view to_fp8 = "fp16 bf16 tf32 e4m3 e5m2";
constexpr std::string_view formats_to_fp4 = "fp16 bf16 tf32 e4m3 e5m2 e3m2 e2m3 e2m1";

constexpr auto architectures = std::to_array<Architecture>({
    {70, "Volta", "volta", "fp16"},
    {72, "Volta", "volta", "fp16"},
    {75, "Turing", "turing", "fp16"},
    {80, "Ampere", "ampere", to_tf32},
    {86, "Ampere", "ampere", to_tf32},
    {87, "Ampere", "ampere", to_tf32},
    {89, "Ada", "ada", to_fp8, 32},
    {90, "Hopper", "hopper", to_fp8, 32, true},
    {100, "Blackwell", "blackwell_native", formats_to_fp4, 32, true, true},
    {101, "Blackwell", "blackwell_native", formats_to_fp4, 32, true, true},
    {103, "Blackwell", "blackwell_native", formats_to_fp4, 32, true, true},
    {107, "Rubin", "rubin", formats_to_fp4, 64, true, true, true},
    {110, "Blackwell", "blackwell_native", formats_to_fp4, 32, true, true},
    {120, "Blackwell", "blackwell_native", formats_to_fp4, 32, true},
    {121, "Blackwell", "blackwell_native", formats_to_fp4, 32, true},
});

// clang-format off
constexpr auto known_gpus = std::to_array<Gpu>({
    {"v100", 70, true}, {"titanv", 70},
    {"t4", 75}, {"rtx2060", 75}, {"rtx2070", 75}, {"rtx2080", 75}, {"titanrtx", 75},
    {"a100", 80, true}, {"a800", 80}, {"a30", 80},
    {"a2", 86, true}, {"a10", 86}, {"a10g", 86}, {"a16", 86}, {"a40", 86},
    {"rtx3050", 86}, {"rtx3060", 86}, {"rtx3070", 86}, {"rtx3080", 86}, {"rtx3090", 86},
    {"rtxa2000", 86}, {"rtxa4000", 86}, {"rtxa4500", 86}, {"rtxa5000", 86}, {"rtxa6000", 86},
    {"l4", 89}, {"l20", 89}, {"l40", 89}, {"l40s", 89, true},
    {"rtx4050", 89}, {"rtx4060", 89, true}, {"rtx4070", 89}, {"rtx4080", 89}, {"rtx4090", 89},
    {"rtx2000ada", 89}, {"rtx4000ada", 89}, {"rtx5000ada", 89}, {"rtx6000ada", 89},
    {"h100", 90, true}, {"h200", 90, true}, {"h800", 90}, {"h20", 90}, {"gh200", 90},
    {"b100", 100}, {"b200", 100, true}, {"gb200", 100}, {"b300", 103}, {"gb300", 103},
    {"rtx5050", 120}, {"rtx5060", 120}, {"rtx5070", 120}, {"rtx5080", 120}, {"rtx5090", 120},
    {"rtxpro4000", 120}, {"rtxpro5000", 120}, {"rtxpro6000", 120}, {"gb10", 121, true},
});

/// From NVIDIA's data sheets. A model is left out if it was sold with several counts under one name.
constexpr auto sm_counts = std::to_array<std::pair<std::string_view, int>>({
    {"a100", 108}, {"a800", 108}, {"a30", 56}, {"a2", 10}, {"a10", 72}, {"a10g", 80}, {"a40", 84},
    {"rtx3060", 28}, {"rtx3060 ti", 38}, {"rtx3070", 46}, {"rtx3090", 82}, {"rtx3090 ti", 84},
    {"rtxa4000", 48}, {"rtxa5000", 64}, {"rtxa6000", 84},
    {"l4", 58}, {"l40", 142}, {"l40s", 142}, {"rtx6000ada", 142},
    {"rtx4060", 24}, {"rtx4060 ti", 34}, {"rtx4070", 46}, {"rtx4080", 76}, {"rtx4090", 128},
    {"h100 pcie", 114}, {"h100 sxm", 132}, {"h100 nvl", 132}, {"h800 pcie", 114}, {"h800 sxm", 132},
    {"h200", 132}, {"gh200", 132}, {"h20", 78}, {"b200", 148},
    {"rtx5070", 48}, {"rtx5080", 84}, {"rtx5090", 170}, {"gb10", 48},
});

/// Words around a model's name that do not change its tensor cores. The second kind changes its SMs.
constexpr auto other_words = std::to_array<std::string_view>({
    "nvidia", "geforce", "tesla", "gpu", "generation", "blackwell", "edition", "ac", "3e",
});
constexpr auto edition_words = std::to_array<std::string_view>({
    "ti", "super", "laptop", "workstation", "server", "max", "q", "d", "mig",
});
// clang-format on

struct NameParts {
  std::string model;
  std::string form;  ///< pcie, sxm or nvl, if the name says
  std::string edition;
};

/// "NVIDIA A100-SXM4-80GB" has the model "a100", and "RTX 4070Ti" has "rtx4070".
NameParts parts_of(std::string_view text) {
  std::string words = detail::lowercase(text);
  std::ranges::replace_if(words, [](char letter) { return letter == '-' || letter == '_'; }, ' ');
  NameParts parts;
  for (const std::string_view word : detail::split(words, ' ')) {
    const bool is_memory = !parts.model.empty() && (word.ends_with("gb") || word.ends_with('g'));
    // The driver calls an H100 SXM "NVIDIA H100 80GB HBM3".
    if (word.starts_with("sxm") || word.starts_with("hbm")) {
      if (parts.form.empty()) parts.form = "sxm";
    } else if (word == "pcie" || word == "nvl") {
      parts.form = word;
    } else if (std::ranges::count(edition_words, word) != 0) {
      parts.edition += word;
    } else if (!is_memory && std::ranges::count(other_words, word) == 0) {
      parts.model += word;
    }
  }
  if (parts.model.starts_with("rtx") && parts.model.ends_with("ti")) {
    parts.model.resize(parts.model.size() - 2);
    parts.edition.insert(0, "ti");
  }
  return parts;
}

bool is_model(const std::string& given, std::string_view model) {
  return given == model || "rtx" + given == model;
}

}  // namespace

const Architecture* find_architecture(int capability) {
  const auto found = std::ranges::find(architectures, capability, &Architecture::capability);
  return found != architectures.end() ? &*found : nullptr;
}

Preset preset_of(const Architecture& architecture) {
  Preset preset = parse_preset(architecture.preset);
  if (architecture.family != "Blackwell") return preset;
  // Without tensor memory, FP8 runs on Ada's kernels (sgl-project/sglang#31961).
  using enum Scheme;
  preset.modes[0].schemes = architecture.tensor_memory ? std::vector{contiguous}
                                                       : std::vector{serial, pairwise, contiguous};
  return preset;
}

std::string Gpu::architecture() const {
  return gfx.empty() ? fmt::format("sm_{}", capability) : std::string(gfx);
}

std::string_view Gpu::family() const {
  return gfx.empty() ? find_architecture(capability)->family : detail::amd_architecture(gfx).family;
}

std::string_view Gpu::preset() const {
  return gfx.empty() ? find_architecture(capability)->preset : detail::amd_architecture(gfx).preset;
}

std::span<const Gpu> gpus() {
  static const std::vector<Gpu> all = [] {
    std::vector<Gpu> both(known_gpus.begin(), known_gpus.end());
    std::ranges::copy(detail::amd_gpus(), std::back_inserter(both));
    return both;
  }();
  return all;
}

Gpu parse_gpu(std::string_view text) {
  const std::string key = parts_of(text).model;
  for (const Gpu& gpu : known_gpus) {
    if (is_model(key, gpu.name)) return gpu;
  }
  for (const Architecture& architecture : architectures) {
    if (key == fmt::format("{}.{}", architecture.capability / 10, architecture.capability % 10)) {
      return {"", architecture.capability};
    }
    for (const char* variant : {"", "a", "f"}) {
      if (key == fmt::format("sm{}{}", architecture.capability, variant)) {
        return {"", architecture.capability};
      }
    }
  }
  if (const auto amd = detail::find_amd_gpu(text)) return *amd;
  std::vector<Remedy> remedies;
  if (std::ranges::count(presets(), key, &Preset::name) != 0)
    remedies.push_back({"preset", key, "for the arithmetic alone"});
  throw UnknownNameError(fmt::format("unknown GPU {}; give a model such as h100, a100, l40s, "
                                     "rtx4090, b200, mi300x or rx9070xt, "
                                     "the gfx number of a CDNA, RDNA 3 or RDNA 4 GPU, or one of {}",
                                     detail::quote(text),
                                     detail::join(architectures,
                                                  [](const Architecture& architecture) {
                                                    return fmt::format("sm_{}",
                                                                       architecture.capability);
                                                  })),
                         remedies);
}

std::optional<int> sm_count_of(std::string_view gpu) {
  const NameParts given = parts_of(gpu);
  for (const auto& [device, count] : sm_counts) {
    const NameParts own = parts_of(device);
    if (is_model(given.model, own.model) && given.edition == own.edition &&
        (own.form.empty() || given.form == own.form))
      return count;
  }
  return std::nullopt;
}

bool names_device(std::string_view text, std::string_view device_name) {
  const NameParts given = parts_of(text);
  const NameParts device = parts_of(device_name);
  return is_model(given.model, device.model) && given.edition == device.edition &&
         (given.form.empty() || given.form == device.form);
}

}  // namespace mmaemu
