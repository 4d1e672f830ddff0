#include "plan/summation.h"

#include <fmt/format.h>

#include <algorithm>

#include "numerics/make_schedule.h"
#include "plan/recipe_mode.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

int choose_chunk(const std::string& preset, const PresetMode& mode, Recipe recipe,
                 const GemmOptions& options) {
  if (const RecipeInfo& rule = info(recipe); rule.stage == ScaleStage::chain) {
    if (options.restart.value_or(rule.block) == rule.block) return rule.block;
    throw InvalidArgumentError(fmt::format(
        "{} restarts with each scale, which is every {} elements", rule.name, rule.block));
  }
  if (options.fast || options.accumulator == Format::fp16) return 0;
  if (options.restart) {
    if (*options.restart % mode.unit.block == 0) return *options.restart;
    throw UnsupportedFeatureError(fmt::format(
        "{} adds blocks of {}, so a chain restarts after a multiple of that, not after {}", preset,
        mode.unit.block, *options.restart));
  }
  if (!mode.slow_chunk) {
    throw UnsupportedFeatureError(
        fmt::format("{} has no slow accumulation{}", preset,
                    mode.gemm_maturity == Maturity::custom ? ", since it has no chunk" : ""),
        {{"fast", "", "for one chain over K"}});
  }
  return *mode.slow_chunk;
}

void check_scheme(const std::string& preset, const PresetMode& mode, const Inputs& inputs,
                  const SplitK& split) {
  if (mode.unit.is_amd() && (split.count != 1 || split.k_order != KOrder::plain)) {
    throw UnsupportedFeatureError(
        fmt::format("{} is not modelled on {}: no GEMM of hipBLASLt is recorded",
                    split.count != 1 ? "split-K" : "another order of K", preset),
        {{split.count != 1 ? "splitk" : "k_order", split.count != 1 ? "1" : "plain",
          "for one chain in order of k"}});
  }
  if (split.count == 1 || std::ranges::count(mode.schemes, split.scheme) != 0) return;
  if (mode.schemes.empty()) {
    std::string with = inputs.c ? " with a starting accumulator" : "";
    if (!inputs.c && inputs.recipe != Recipe::tensorwise)
      with = fmt::format(" with the recipe {}", name(inputs.recipe));
    throw UnsupportedFeatureError(fmt::format("{} has no split-K{}", preset, with),
                                  {{"splitk", "1", "to run unsplit"}});
  }
  throw UnsupportedFeatureError(fmt::format(
      "{} does not split K by the {} scheme with these inputs; it has {}", preset,
      name(split.scheme), detail::join(mode.schemes, [](Scheme scheme) { return name(scheme); })));
}

void check_fp16_accumulator(const Inputs& inputs, const GemmOptions& options, const SplitK& split) {
  if (split == SplitK{} && !options.restart && !inputs.c && info(inputs.recipe).block == 0) return;
  throw UnsupportedFeatureError(
      "an fp16 accumulator is one chain over K in plain order, with no split, restart, block "
      "scales or starting accumulator",
      {{"accumulator", "fp32", "with those"}});
}

void check_merge(const Problem& problem, Format output, Merge merge) {
  if (merge == Merge::wide || (is_16_bit(problem.a_format) && !is_fp8(output))) return;
  throw UnsupportedFeatureError(
      fmt::format("the merge {} is for fp16 and bf16 inputs with an output of 16 or 32 bits, not "
                  "for {} -> {}",
                  name(merge), name(problem.a_format), name(output)),
      {{"merge", "wide", "which cuBLAS has for all others"}});
}

void check_k_order(const Problem& problem, const Inputs& inputs, const Unit& unit, int chunk,
                   const SplitK& split) {
  const bool is_contiguous = split.count == 1 || split.scheme == Scheme::contiguous;
  if (split.k_order == KOrder::plain ||
      (is_16_bit(problem.a_format) && slice_length % unit.block == 0 && is_contiguous &&
       chunk == 0 && !inputs.c && !inputs.sparse_a))
    return;
  throw UnsupportedFeatureError(
      fmt::format("the order {} is for dense fp16 and bf16 inputs in contiguous splits and blocks "
                  "that divide 32, with no restart or starting accumulator",
                  name(split.k_order)),
      {{"k_order", "plain", "for all others"}});
}

}  // namespace

SplitDecision as_stated(SplitDecision decision, const GemmOptions& options) {
  const SplitK found = normalized(decision.split);
  decision.split = normalized({found.count, found.scheme, options.merge.value_or(found.merge),
                               options.k_order.value_or(found.k_order)});
  if (decision.split == found) return decision;
  decision.verified = false;
  decision.note += "; the merge or the order of K is the caller's";
  return decision;
}

Schedule choose_schedule(const std::string& preset, const PresetMode& mode, const Problem& problem,
                         const Inputs& inputs, const GemmOptions& options, const SplitK& split) {
  check_accumulator(options.accumulator, problem.a_format, mode.unit);
  if (options.accumulator == Format::fp16) check_fp16_accumulator(inputs, options, split);
  const int chunk = choose_chunk(preset, mode, inputs.recipe, options);
  check_scheme(preset, mode, inputs, split);
  check_merge(problem, options.out_dtype, options.merge.value_or(split.merge));
  check_k_order(problem, inputs, mode.unit, chunk, split);
  return make_schedule(inputs.depth(problem.k), problem.a_format, split, chunk, options.out_dtype,
                       options.accumulator);
}

std::vector<Warning> summation_warnings(const SplitK& split) {
  std::vector<Warning> warnings;
  if (split.merge != Merge::wide) {
    warnings.push_back(experimental(fmt::format("the merge {} is experimental", name(split.merge)),
                                    split.merge == Merge::narrow
                                        ? "one GB10 call, and reports from the A100 and L40S"
                                        : "reports from the A100 and L40S, with no recording"));
  }
  if (split.k_order != KOrder::plain) {
    warnings.push_back(
        experimental(fmt::format("the order {} is experimental", name(split.k_order)),
                     "a published model of cuBLAS's kernels, with no recording"));
  }
  return warnings;
}

std::optional<std::string> vector_note(const Problem& problem) {
  if (!is_16_bit(problem.a_format) || std::min(problem.m, problem.n) != 1) return std::nullopt;
  return fmt::format(
      "with {} = 1 in 16 bits, cuBLAS may use no tensor core. That is not modelled, and gives "
      "other bits",
      problem.m == 1 ? 'M' : 'N');
}

}  // namespace mmaemu::detail
