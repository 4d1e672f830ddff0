#include "platform/amd_gpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "mmaemu/error.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

// clang-format off
constexpr auto amd_architectures = std::to_array<AmdArchitecture>({
    {"gfx908", "CDNA 1", "cdna1"},
    {"gfx90a", "CDNA 2", "cdna2"},
    {"gfx940", "CDNA 3", "cdna3"}, {"gfx941", "CDNA 3", "cdna3"}, {"gfx942", "CDNA 3", "cdna3"},
    {"gfx950", "CDNA 4", ""},
    {"gfx1100", "RDNA 3", "rdna3"}, {"gfx1101", "RDNA 3", "rdna3"}, {"gfx1102", "RDNA 3", "rdna3"},
    {"gfx1103", "RDNA 3", "rdna3"}, {"gfx1150", "RDNA 3.5", "rdna3"}, {"gfx1151", "RDNA 3.5", "rdna3"},
    {"gfx1200", "RDNA 4", "rdna4"}, {"gfx1201", "RDNA 4", "rdna4"},
});

constexpr Gpu amd(std::string_view name, std::string_view gfx, bool recorded = false) {
  return {name, 0, recorded, gfx};
}

constexpr auto modelled_amd_gpus = std::to_array<Gpu>({
    amd("mi100", "gfx908"),
    amd("mi210", "gfx90a"), amd("mi250", "gfx90a"), amd("mi250x", "gfx90a"),
    amd("mi300a", "gfx942"), amd("mi300x", "gfx942", true), amd("mi308x", "gfx942"), amd("mi325x", "gfx942"),
    amd("w7900", "gfx1100", true), amd("w7800", "gfx1100"), amd("w7700", "gfx1101"),
    amd("rx7900xtx", "gfx1100"), amd("rx7900xt", "gfx1100"), amd("rx7900gre", "gfx1100"),
    amd("rx7800xt", "gfx1101"), amd("rx7700xt", "gfx1101"), amd("rx7600", "gfx1102"), amd("rx7600xt", "gfx1102"),
    amd("r9700", "gfx1201", true), amd("rx9070", "gfx1201"), amd("rx9070xt", "gfx1201"), amd("rx9060xt", "gfx1200"),
});

/// Series, as a board's own name has them, and the models that are refused.
constexpr auto other_amd_names = std::to_array<Gpu>({
    amd("mi200", "gfx90a"), amd("mi300", "gfx942"), amd("mi325", "gfx942"),
    amd("mi350", "gfx950"), amd("mi350x", "gfx950"), amd("mi355", "gfx950"), amd("mi355x", "gfx950"),
});
// clang-format on

std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words(1);
  for (const char letter : lowercase(text)) {
    if (std::isalnum(static_cast<unsigned char>(letter)) != 0) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

/// Whether some words in a row spell the name, which may lack its "rx".
bool is_spelt_in(const std::vector<std::string>& words, std::string_view name) {
  for (auto first = words.begin(); first != words.end(); ++first) {
    std::string joined;
    for (auto next = first; next != words.end() && joined.size() < name.size(); ++next) {
      joined += *next;
      if (joined == name || "rx" + joined == name) return true;
    }
  }
  return false;
}

}  // namespace

std::span<const Gpu> amd_gpus() { return modelled_amd_gpus; }

const AmdArchitecture& amd_architecture(std::string_view gfx) {
  return *std::ranges::find(amd_architectures, gfx, &AmdArchitecture::gfx);
}

// rocm-smi prints such names as "Aldebaran/MI200 [Instinct MI210]" and "AMD Instinct MI250X/MI250",
// and torch "gfx942:sramecc+:xnack-". The longest name in one counts, and a model before a series.
std::optional<Gpu> find_amd_gpu(std::string_view text) {
  const std::vector<std::string> words = words_in(text);
  std::optional<Gpu> found;
  for (const std::span<const Gpu> list : {amd_gpus(), std::span<const Gpu>(other_amd_names)}) {
    for (const Gpu& gpu : list) {
      if ((!found || gpu.name.size() > found->name.size()) && is_spelt_in(words, gpu.name))
        found = gpu;
    }
  }
  for (const AmdArchitecture& architecture : amd_architectures) {
    if (!found && is_spelt_in(words, architecture.gfx)) found = amd("", architecture.gfx);
  }
  if (found && amd_architecture(found->gfx).preset.empty()) refuse_cdna4(quote(text));
  return found;
}

void refuse_cdna4(std::string_view what) {
  throw UnsupportedFeatureError(fmt::format(
      "{} is CDNA 4 (gfx950), which is not modelled: no recording or model of its matrix cores is "
      "known, and each generation has had other arithmetic",
      what));
}

}  // namespace mmaemu::detail
