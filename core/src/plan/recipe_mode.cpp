#include "plan/recipe_mode.h"

#include <fmt/format.h>

#include "plan/extras.h"
#include "plan/torch_rules.h"

namespace mmaemu::detail {
namespace {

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
      rule.stage == ScaleStage::chain ? "e4m3 and e5m2" : "formats of 4, 6 and 8 bits";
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

void check_accumulator(Format accumulator, Format input) {
  if (accumulator != Format::fp32 && accumulator != Format::fp16) {
    throw InvalidArgumentError(
        fmt::format("the accumulator is fp32 or fp16, not {}", name(accumulator)));
  }
  if (info(input).exponent_bits > info(accumulator).exponent_bits) {
    throw UnsupportedFeatureError(
        fmt::format("no tensor core sums {} products in fp16", name(input)),
        {{"accumulator", "fp32", "with these inputs"}});
  }
}

Warning experimental(std::string_view claim, std::string_view evidence) {
  return {WarningKind::experimental_preset, fmt::format("{}. Evidence: {}", claim, evidence), false,
          std::string(evidence)};
}

std::vector<Warning> experiment_warnings(const Inputs& inputs, const GemmOptions& options) {
  std::vector<Warning> warnings;
  const auto warn = [&](bool applies, std::string_view what, std::string_view evidence) {
    if (applies)
      warnings.push_back(experimental(fmt::format("{} is experimental", what), evidence));
  };
  constexpr std::string_view own_kernel = "none; it describes a kernel of your own";
  warn(inputs.recipe != Recipe::tensorwise, fmt::format("the recipe {}", name(inputs.recipe)),
       info(inputs.recipe).evidence);
  warn(inputs.bias && !options.accumulate, "a bias", "four RTX 4060 calls with tensor-wise scales");
  warn(inputs.c, "a starting accumulator", "instruction recordings, and no whole GEMM");
  warn(inputs.sparse_a, "sparse A",
       "published for the B200 and for Ampere's 16 bits; unknown for FP8 on ada and hopper");
  warn(inputs.lookup_b, "lookup-table B", "the PTX manual and vLLM's bit order, with no recording");
  warn(options.accumulator == Format::fp16, "an fp16 accumulator",
       "instruction recordings, and no whole GEMM");
  warn(options.restart.has_value(), "a chosen restart interval", own_kernel);
  warn(has_own_order(options), "a chosen order of the scales or the bias", own_kernel);
  return warnings;
}

}  // namespace mmaemu::detail
