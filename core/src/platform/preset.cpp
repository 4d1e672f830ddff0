// Finding presets by name, and building custom ones.
#include "mmaemu/preset.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "mmaemu/error.h"
#include "mmaemu/matrix.h"
#include "mmaemu/profile.h"
#include "platform/amd_gpu.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

struct Parameter {
  std::string_view key;
  std::int64_t least;
  std::int64_t most;
};

constexpr std::array<Parameter, 7> parameters{{{"block", 1, max_block},
                                               {"term", 1, max_term_bits},
                                               {"result", 1, 23},
                                               {"floor", -300, 300},
                                               {"fp16_floor", -300, 300},
                                               {"late", 0, 1},
                                               {"chunk", 1, max_dimension}}};

int check_parameter(std::string_view key, std::int64_t value) {
  const auto found = std::ranges::find(parameters, key, &Parameter::key);
  if (found == parameters.end()) {
    throw InvalidArgumentError(
        fmt::format("a custom preset has no {}; it takes {}", detail::quote(key),
                    detail::join(parameters, [](const Parameter& row) { return row.key; })));
  }
  if (value < found->least || value > found->most) {
    throw InvalidArgumentError(fmt::format("a custom preset's {} must be from {} to {}, not {}",
                                           key, found->least, found->most, value));
  }
  return static_cast<int>(value);
}

Preset parse_custom(std::string_view text) {
  std::map<std::string_view, std::optional<int>> given;
  for (const std::string_view item : detail::split(text, ',')) {
    const auto parts = detail::split(item, '=');
    const auto value = parts.size() == 2 ? detail::parse_integer(parts[1]) : std::nullopt;
    if (!value) {
      throw InvalidArgumentError(
          fmt::format("{} in a custom preset is not name=integer", detail::quote(item)));
    }
    if (!given.emplace(parts[0], check_parameter(parts[0], *value)).second) {
      throw InvalidArgumentError(fmt::format("a custom preset gives {} twice", parts[0]));
    }
  }
  const auto required = [&](std::string_view key) {
    if (const auto value = given[key]) return *value;
    throw InvalidArgumentError(fmt::format(
        "a custom preset needs {}, as in block=32,term=14,result=13,floor=-132,chunk=128", key));
  };
  return custom_preset({.block = required("block"),
                        .term_bits = required("term"),
                        .result_bits = required("result"),
                        .floor = given["floor"].value_or(Unit{}.floor),
                        .fp16_floor = given["fp16_floor"],
                        .late_c = given["late"] == 1},
                       given["chunk"]);
}

bool takes(const PresetMode& mode, Format format) {
  return std::ranges::find(mode.inputs, format) != mode.inputs.end();
}

}  // namespace

Format Preset::usual_fp8() const {
  return !modes.empty() && takes(modes[0], Format::e4m3fnuz) ? Format::e4m3fnuz : Format::e4m3;
}

const PresetMode* Preset::find_mode(Format a, Format b) const {
  for (const PresetMode& candidate : modes) {
    if (takes(candidate, a) && takes(candidate, b)) return &candidate;
  }
  return nullptr;
}

const PresetMode& Preset::mode(Format a, Format b) const {
  if (const PresetMode* found = find_mode(a, b)) return *found;
  const std::string offered = detail::join(modes, [](const PresetMode& candidate) {
    if (candidate.inputs.size() == 1)
      return fmt::format("{0} x {0}", mmaemu::name(candidate.inputs[0]));
    const std::string others =
        detail::join(std::span(candidate.inputs).first(candidate.inputs.size() - 1),
                     [](Format format) { return mmaemu::name(format); });
    return fmt::format("any two of {} and {}", others, mmaemu::name(candidate.inputs.back()));
  });
  std::vector<Remedy> remedies{{"a_format", "", "to set A's format"},
                               {"b_format", "", "to set B's"}};
  if (parse_preset("blackwell_native").find_mode(a, b) != nullptr && info(a).bytes == 1 &&
      !(is_fp8(a) && is_fp8(b))) {
    remedies = {{"preset", "blackwell_native", "for formats of 4 and 6 bits"}};
  }
  const bool is_other_fp8 = is_fp8(a) && is_fp8(b) && is_fp8(modes[0].inputs[0]);
  const bool has_fnuz = is_fnuz(usual_fp8());
  if (is_other_fp8) {
    remedies.insert(remedies.begin(), has_fnuz ? Remedy{"gpu", "h100", "for e4m3 and e5m2"}
                                               : Remedy{"gpu", "mi300x", "for the FNUZ formats"});
  }
  const char* conversion =
      is_other_fp8 && has_fnuz && (a == Format::e4m3 || b == Format::e4m3)
          ? ". The same bytes have other values in e4m3, which is converted only as a checkpoint "
            "is read with its scales"
          : "";
  throw UnsupportedFeatureError(fmt::format("{} cannot multiply {} x {}; it takes {}{}", name,
                                            mmaemu::name(a), mmaemu::name(b), offered, conversion),
                                remedies);
}

Preset custom_preset(const Unit& unit, std::optional<int> slow_chunk) {
  if (unit != Unit{unit.block, unit.term_bits, unit.result_bits, unit.floor, unit.fp16_floor,
                   unit.late_c}) {
    throw UnsupportedFeatureError(
        "a custom preset has only a block, bits, floors and a late c: no two fp16 steps, groups or "
        "step of AMD's");
  }
  // The name is the text that parse_preset() reads back.
  Preset preset{.sparse_a = true, .mx_blocks = true, .lookup_table_b = true};
  const auto add = [&](std::string_view key, int value) {
    preset.name +=
        fmt::format("{}{}={}", preset.name.empty() ? "" : ",", key, check_parameter(key, value));
  };
  add("block", unit.block);
  add("term", unit.term_bits);
  add("result", unit.result_bits);
  add("floor", unit.floor);
  if (unit.fp16_floor) add("fp16_floor", *unit.fp16_floor);
  if (unit.late_c) add("late", 1);
  if (slow_chunk) add("chunk", *slow_chunk);

  PresetMode mode{.unit = unit, .slow_chunk = slow_chunk, .evidence = "none"};
  if (slow_chunk) mode.schemes = {Scheme::serial, Scheme::pairwise, Scheme::contiguous};
  for (const std::vector<Format>& inputs :
       {std::vector{Format::e4m3, Format::e5m2, Format::e3m2, Format::e2m3, Format::e2m1},
        {Format::fp16},
        {Format::bf16},
        {Format::tf32},
        {Format::e4m3fnuz, Format::e5m2fnuz}}) {
    mode.inputs = inputs;
    preset.modes.push_back(mode);
  }
  return preset;
}

Preset parse_preset(std::string_view text) {
  std::string key = detail::lowercase(detail::trim(text));
  if (key.find('=') != std::string::npos) return parse_custom(key);
  if (key == "blackwell") key = "b200_mma_sync";
  if (key == "sm_120" || key == "rtx_blackwell") {
    throw UnknownNameError(
        fmt::format("there is no preset {}: no such GPU has been recorded", key),
        {{"preset", "blackwell_native",
          "for B200 recordings of 16 bits and tf32, and three published FP8 models that agree"}});
  }
  if (key == "cdna4") detail::refuse_cdna4(key);
  const auto found = std::ranges::find(presets(), key, &Preset::name);
  if (found == presets().end()) {
    std::vector<Remedy> remedies;
    if (std::ranges::count(gpus(), key, &Gpu::name) != 0)
      remedies.push_back({"gpu", key, "for that GPU's arithmetic"});
    throw UnknownNameError(
        fmt::format("unknown preset {}; the presets are {}", detail::quote(text),
                    detail::join(presets(), [](const Preset& row) { return row.name; })),
        remedies);
  }
  return *found;
}

std::string_view name(Maturity maturity) {
  constexpr std::array names{"validated", "experimental", "custom"};
  return names.at(static_cast<std::size_t>(maturity));
}

}  // namespace mmaemu
