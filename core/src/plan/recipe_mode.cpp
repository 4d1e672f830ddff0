#include "plan/recipe_mode.h"

#include <fmt/format.h>

#include "plan/extras.h"
#include "plan/torch_rules.h"

namespace mmaemu::detail {
namespace {

constexpr std::string_view hipblaslt = "hipBLASLt's source, with no recording";

/// Four exact sums of 16 products each, and c.
constexpr Unit fp4_unit{
    .block = 64, .term_bits = 35, .result_bits = 23, .floor = -139, .group = 16};

void check_recipe(const Preset& preset, Format a, Format b, Recipe recipe) {
  const RecipeInfo& rule = info(recipe);
  const bool is_fp4 = rule.element_format == Format::e2m1;
  if (rule.stage == ScaleStage::product && !(is_fp4 ? preset.fp4_blocks : preset.mx_blocks)) {
    throw UnsupportedFeatureError(
        fmt::format("{} has no {} instructions; Blackwell and Rubin have", preset.name, rule.name),
        {{"preset", "blackwell_native", "for those of a B200 or an RTX 5090"}});
  }
  const auto takes = [&](Format format) {
    if (is_fp4) return format == Format::e2m1;
    return rule.stage == ScaleStage::chain ? is_fp8(format) : info(format).bytes == 1;
  };
  if (rule.stage == ScaleStage::output || (takes(a) && takes(b))) return;
  const char* valid =
      rule.stage == ScaleStage::chain ? "formats of 8 bits" : "formats of 4, 6 and 8 bits";
  throw UnsupportedFeatureError(fmt::format("the recipe {} takes {}, not {} x {}", rule.name,
                                            is_fp4 ? "e2m1 x e2m1" : valid, name(a), name(b)),
                                {{"quantize", "", "to convert wider values"}});
}

void check_compression(const Preset& preset, Format a, Format b, const Inputs& inputs) {
  if (inputs.lookup_b && !preset.lookup_table_b) {
    throw UnsupportedFeatureError(
        fmt::format("{} has no lookup-table B; only Rubin has", preset.name),
        {{"preset", "rubin", "(or rubin_k64)"}});
  }
  if (inputs.lookup_b && b != Format::e4m3) {
    throw UnsupportedFeatureError(fmt::format("a lookup table holds e4m3, not {}", name(b)));
  }
  if (!inputs.sparse_a) return;
  if (preset.is_amd())
    throw UnsupportedFeatureError(fmt::format("sparse A is not modelled on {}", preset.name));
  if (!preset.sparse_a) {
    throw UnsupportedFeatureError(fmt::format(
        "{} has no 2:4 sparse A; ampere, ada, hopper, blackwell_native and the two of Rubin have",
        preset.name));
  }
  if (inputs.lookup_b) {
    throw UnsupportedFeatureError("no instruction has both sparse A and lookup-table B; give one");
  }
  if (a == Format::tf32) {
    throw UnsupportedFeatureError(
        "sparse tf32 keeps one element of two, which is not modelled; 2:4 takes formats of up to "
        "16 bits");
  }
  if (info(inputs.recipe).block != 0) {
    throw UnsupportedFeatureError(
        fmt::format("sparse A is modelled with tensor-wise and row-wise scales, not with {}",
                    name(inputs.recipe)));
  }
}

}  // namespace

PresetMode mode_for(const Preset& preset, Format a, Format b, const Inputs& inputs) {
  check_recipe(preset, a, b, inputs.recipe);
  PresetMode mode = preset.mode(a, b);
  check_compression(preset, a, b, inputs);
  const RecipeInfo& rule = info(inputs.recipe);
  if (rule.element_format == Format::e2m1) mode.unit = fp4_unit;
  if (rule.stage == ScaleStage::product) mode.evidence = rule.evidence;
  if (is_rowwise(inputs.recipe) && mode.rowwise_chunk) mode.slow_chunk = mode.rowwise_chunk;
  if (rule.stage == ScaleStage::chain || inputs.c ||
      (is_rowwise(inputs.recipe) && !mode.rowwise_splits)) {
    mode.schemes.clear();
  }
  return mode;
}

void check_output(const Preset& preset, Format output) {
  // NVIDIA's GPUs without FP8 can still cast to it.
  if (!is_fp8(output) || preset.find_mode(output, output) != nullptr ||
      (is_ocp_fp8(output) && !preset.is_amd()))
    return;
  const Format own = preset.usual_fp8();
  const char* fp8 = is_fnuz(own) ? "e4m3fnuz, e5m2fnuz, " : "e4m3, e5m2, ";
  throw UnsupportedFeatureError(
      fmt::format("{} has no {} output; it has {}fp16, bf16 and fp32", preset.name, name(output),
                  preset.is_amd() && preset.find_mode(own, own) == nullptr ? "" : fp8),
      {{"out_dtype", "", "to choose one"}});
}

void check_accumulator(Format accumulator, Format input, const Unit& unit) {
  if (accumulator != Format::fp32 && accumulator != Format::fp16) {
    throw InvalidArgumentError(
        fmt::format("the accumulator is fp32 or fp16, not {}", name(accumulator)));
  }
  if (accumulator == Format::fp16 && unit.is_amd()) {
    throw UnsupportedFeatureError("an fp16 accumulator is not modelled on AMD's matrix cores",
                                  {{"accumulator", "fp32", "with this unit"}});
  }
  if (info(input).exponent_bits > info(accumulator).exponent_bits) {
    throw UnsupportedFeatureError(
        fmt::format("no tensor core sums {} products in fp16", name(input)),
        {{"accumulator", "fp32", "with these inputs"}});
  }
}

std::string_view recipe_evidence(Recipe recipe, bool is_amd) {
  if (!is_amd || recipe == Recipe::tensorwise) return info(recipe).evidence;
  return recipe == Recipe::rowwise ? hipblaslt
                                   : "none for AMD; it follows a kernel for NVIDIA's GPUs";
}

Warning experimental(std::string_view claim, std::string_view evidence) {
  return {WarningKind::experimental_preset, fmt::format("{}. Evidence: {}", claim, evidence), false,
          std::string(evidence)};
}

std::vector<Warning> experiment_warnings(const Inputs& inputs, const GemmOptions& options,
                                         bool is_amd) {
  std::vector<Warning> warnings;
  const auto warn = [&](bool applies, std::string_view what, std::string_view evidence) {
    if (applies)
      warnings.push_back(experimental(fmt::format("{} is experimental", what), evidence));
  };
  constexpr std::string_view own_kernel = "none; it describes a kernel of your own";
  warn(inputs.recipe != Recipe::tensorwise, fmt::format("the recipe {}", name(inputs.recipe)),
       recipe_evidence(inputs.recipe, is_amd));
  warn(inputs.bias && !options.accumulate, "a bias",
       is_amd ? hipblaslt : "four RTX 4060 calls with tensor-wise scales");
  warn(inputs.c, "a starting accumulator", "instruction recordings, and no whole GEMM");
  warn(inputs.sparse_a, "sparse A",
       "published for the B200 and for Ampere's 16 bits; unknown for FP8 on ada and hopper");
  warn(inputs.lookup_b, "lookup-table B", "the PTX manual and vLLM's bit order, with no recording");
  warn(options.accumulator == Format::fp16, "an fp16 accumulator",
       "instruction recordings, and no whole GEMM");
  warn(options.restart.has_value(), "a chosen restart interval", own_kernel);
  warn(has_own_order(options, is_amd), "a chosen order of the scales or the bias", own_kernel);
  return warnings;
}

}  // namespace mmaemu::detail
