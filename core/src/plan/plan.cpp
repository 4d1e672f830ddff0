#include "mmaemu/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "numerics/float_mode.h"
#include "numerics/make_schedule.h"
#include "numerics/matrices.h"
#include "plan/extras.h"
#include "plan/planner.h"
#include "plan/recipe_mode.h"
#include "plan/summation.h"
#include "plan/target.h"
#include "plan/torch_rules.h"

namespace mmaemu {
namespace {

ScaleOrder order_of(Recipe recipe) {
  if (recipe == Recipe::rowwise) return ScaleOrder::a_first;
  return recipe == Recipe::rowwise_swapped ? ScaleOrder::b_first : ScaleOrder::product;
}

}  // namespace

namespace detail {

// Not inlined, so that reading subnormal scales stays inside the caller's float mode.
[[gnu::noinline]] Epilogue choose_epilogue(const Problem& problem, const Inputs& inputs,
                                           const GemmOptions& options, bool is_amd) {
  if (options.accumulate) return {.is_cast_alone = true, .is_amd = is_amd};
  if (problem.k == 0 && !inputs.c)
    return {.format = options.out_dtype, .is_cast_alone = true, .is_amd = is_amd};
  const BiasOrder bias_order =
      inputs.bias ? options.bias_order.value_or(usual_bias_order(is_amd)) : BiasOrder::fused;
  if (bias_order == BiasOrder::after_cast && is_fp8(options.out_dtype)) {
    throw UnsupportedFeatureError(
        "a bias is added after the cast only to fp32, bf16 and fp16 output");
  }
  const double alpha = static_cast<double>(options.scale_a) * options.scale_b;
  return {.alpha = std::bit_cast<float>(encode(alpha, Format::fp32)),
          .result_scale = is_fp8(options.out_dtype) ? options.scale_result : 1.0F,
          .format = options.out_dtype,
          .scale_a = options.scale_a,
          .scale_b = options.scale_b,
          .scale_order = options.scale_order.value_or(order_of(inputs.recipe)),
          .bias_order = bias_order,
          .is_amd = is_amd};
}

namespace {

class Planner {
 public:
  Planner(const Problem& problem, const GemmOptions& options);

  Explanation explain(bool with_hints) &&;

 private:
  void plan();
  SplitDecision decide_split(const PresetMode& mode);
  SplitDecision look_up(const Platform& platform, const SplitQuery& query);
  /// With nowhere to look, K is split only as the caller says.
  [[nodiscard]] SplitDecision take_as_given(const PresetMode& mode, const SplitQuery& query) const;

  Problem problem_;
  const GemmOptions& options_;
  Inputs inputs_;
  Target target_;
  Explanation found_;
};

Planner::Planner(const Problem& problem, const GemmOptions& options)
    : problem_(problem), options_(options) {
  check_dimension("M", problem.m);
  check_dimension("N", problem.n);
  check_dimension("K", problem.k);
  check_output_format(options.out_dtype);
  inputs_ = choose_inputs(problem, options);
  target_ = choose_target(problem, inputs_, options);
  if (inputs_.recipe == Recipe::rowwise && !options.recipe && !options.scale_order &&
      target_.may_swap_scales && swaps_scales(problem.m, problem.n)) {
    inputs_.recipe = Recipe::rowwise_swapped;
  }
  found_.inputs = inputs_;
  if (target_.platform) found_.profile = target_.platform->profile;
  found_.preset = target_.preset.name;
  found_.warnings = target_.warnings;
  found_.notes = target_.notes;
  std::ranges::copy(options.conversions, std::back_inserter(found_.notes));
  if (const auto note = vector_note(problem);
      note && (target_.gpu || target_.platform) && !target_.preset.is_amd())
    found_.notes.push_back(*note);
  if (const PresetMode* mode = target_.preset.find_mode(problem.a_format, problem.b_format)) {
    found_.mode = *mode;
  }
}

Explanation Planner::explain(bool with_hints) && {
  try {
    plan();
  } catch (const Error&) {
    found_.refusal = std::current_exception();
  }
  if (with_hints && !found_.steps.empty() && is_guess(found_.steps.back().source)) {
    found_.hints =
        nearest_shapes(*target_.recordings(), split_query(target_, problem_, inputs_, options_));
  }
  return std::move(found_);
}

void Planner::plan() {
  check_accepted(target_, problem_, inputs_, options_);
  check_shapes(problem_, inputs_.recipe, options_.extras);
  const std::string& preset = target_.preset.name;
  PresetMode& mode =
      found_.mode.emplace(mode_for(target_.preset, problem_.a_format, problem_.b_format, inputs_));
  if (!options_.accumulate) check_output(target_.preset, options_.out_dtype);
  // A recipe with an instruction of its own has its own warning.
  if (info(inputs_.recipe).stage != ScaleStage::product || mode.gemm_maturity == Maturity::custom) {
    warn_of_maturity(target_, mode, problem_.a_format, Use::gemm, found_.warnings);
  }
  const SplitDecision decision = decide_split(mode);
  found_.decision = decision;
  for (const Warning& warning : experiment_warnings(inputs_, options_, mode.unit.is_amd())) {
    found_.warnings.push_back(warning);
    if (mode.gemm_maturity == Maturity::validated) mode.gemm_maturity = Maturity::experimental;
  }
  Schedule schedule = choose_schedule(preset, mode, problem_, inputs_, options_, decision.split);
  if (!decision.verified)
    std::ranges::copy(summation_warnings(decision.split), std::back_inserter(found_.warnings));

  const DefaultFloatMode float_mode;
  found_.plan =
      make_plan(problem_, mode.unit, std::move(schedule),
                choose_epilogue(problem_, inputs_, options_, mode.unit.is_amd()), inputs_);
}

SplitDecision Planner::decide_split(const PresetMode& mode) {
  const SplitQuery query = split_query(target_, problem_, inputs_, options_);
  const Platform* platform = target_.recordings();
  const SplitDecision decision =
      as_stated(platform ? look_up(*platform, query) : take_as_given(mode, query), options_);
  std::optional<Warning> warning;
  if (target_.gpu && decision.source == SplitSource::assumed) {
    if (target_.gpu->relative) warning = warning_from_relative(*target_.gpu->relative, query);
  } else if (decision.source == SplitSource::predicted) {
    warning = warning_of_prediction(query, decision);
  } else if (platform) {
    warning = warning_for(*platform, query, decision);
  } else if (decision.split.count > 1 && mode.gemm_maturity == Maturity::experimental) {
    warning = {
        WarningKind::unverified_split,
        fmt::format(
            "too few recordings back split-K on {} with {} inputs; it follows a published rule",
            target_.preset.name, name(problem_.a_format))};
  }
  if (warning) found_.warnings.push_back(*warning);
  return decision;
}

SplitDecision Planner::look_up(const Platform& platform, const SplitQuery& query) {
  const Resolution resolution = resolve(platform, query);
  found_.steps = resolution.steps;
  if (!resolution.decision) throw unknown_split(platform, query, resolution);
  return *resolution.decision;
}

SplitDecision Planner::take_as_given(const PresetMode& mode, const SplitQuery& query) const {
  if (const auto* asked = std::get_if<SplitK>(&options_.splitk)) {
    check_splitk(asked->count, asked->scheme);
    if (normalized(*asked) == SplitK{})
      return {{}, SplitSource::given, true, "", "given by the caller"};
    return {*asked, SplitSource::given, false, "",
            "given by the caller; only a profile lists the splits that are verified"};
  }
  if (!target_.gpu) return {.note = "nothing was looked up: a preset leaves K whole"};
  if (options_.splitk == SplitRequest(SplitRule::predict)) {
    if (auto predicted = predicted_for(target_, query)) return *predicted;
  }
  const std::string_view cause =
      mode.unit.is_amd()    ? "nothing records how hipBLASLt splits K, or where it starts"
      : options_.is_batched ? "no table has the split-K of a batched or grouped product"
                            : "no table has this GPU's split-K for such a call";
  if (options_.strict.value_or(false) && (!mode.schemes.empty() || mode.unit.is_amd())) {
    throw SplitKUnknownError(fmt::format("{}, and strict mode assumes nothing", cause),
                             {{"splitk", "1", "if you know that it is not split"}});
  }
  return {.source = SplitSource::assumed, .note = fmt::format("{}, so S = 1 is assumed", cause)};
}

}  // namespace

Explanation plan_call(const Problem& problem, const GemmOptions& options, bool with_hints) {
  return Planner(problem, options).explain(with_hints);
}

const Plan& plan_in(const Explanation& explanation) {
  if (explanation.refusal || !explanation.plan) std::rethrow_exception(explanation.refusal);
  return *explanation.plan;
}

}  // namespace detail

CallPlan plan_gemm(const Problem& problem, const GemmOptions& options) {
  Explanation found = detail::plan_call(problem, options);
  if (!found.plan || !found.mode || !found.decision) std::rethrow_exception(found.refusal);
  return {std::move(*found.plan),     std::move(found.preset),  found.mode->gemm_maturity,
          found.mode->evidence,       found.decision->split,    std::move(found.warnings),
          std::move(*found.decision), std::move(found.profile), std::move(found.notes)};
}

}  // namespace mmaemu
