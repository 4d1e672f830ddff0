#include "mmaemu/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "numerics/float_mode.h"
#include "numerics/make_schedule.h"
#include "plan/choose_preset.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

int choose_chunk(const detail::PresetChoice& preset, bool fast) {
  if (fast) return 0;
  if (!preset.mode.slow_chunk) {
    throw UnsupportedFeatureError(
        fmt::format("{} has no slow accumulation{}", preset.name,
                    preset.mode.gemm_maturity == Maturity::custom ? ", since it has no chunk" : ""),
        {{"fast", "", "for one chain over K"}});
  }
  return *preset.mode.slow_chunk;
}

SplitK choose_split(const detail::PresetChoice& preset, const SplitRequest& request) {
  if (std::holds_alternative<SplitRule>(request)) return {};
  const SplitK asked = std::get<SplitK>(request);
  detail::check_splitk(asked.count, asked.scheme);
  if (asked.count == 1) return {};
  const std::vector<Scheme>& schemes = preset.mode.schemes;
  if (schemes.empty()) {
    throw UnsupportedFeatureError(fmt::format("{} has no split-K", preset.name),
                                  {{"splitk", "1", "to run unsplit"}});
  }
  if (std::ranges::find(schemes, asked.scheme) == schemes.end()) {
    throw UnsupportedFeatureError(fmt::format(
        "{} does not split K by the {} scheme with these inputs; it has {}", preset.name,
        name(asked.scheme), detail::join(schemes, [](Scheme scheme) { return name(scheme); })));
  }
  return asked;
}

// Not inlined, so that reading subnormal scales stays inside the caller's float mode.
[[gnu::noinline]] Epilogue choose_epilogue(const Problem& problem, const GemmOptions& options) {
  if (options.out_dtype == Format::tf32) {
    throw InvalidArgumentError("the output is fp32, bf16, fp16, e4m3 or e5m2, not tf32");
  }
  // Scales of 1 change no accumulator, so they stand for "no epilogue".
  if (options.accumulate) return {};
  if (problem.k == 0) return {.format = options.out_dtype};
  const double alpha = static_cast<double>(options.scale_a) * options.scale_b;
  return {.alpha = std::bit_cast<float>(encode(alpha, Format::fp32)),
          .result_scale = info(options.out_dtype).bytes == 1 ? options.scale_result : 1.0F,
          .format = options.out_dtype};
}

}  // namespace

CallPlan plan_gemm(const Problem& problem, const GemmOptions& options) {
  detail::check_dimension("M", problem.m);
  detail::check_dimension("N", problem.n);
  detail::check_dimension("K", problem.k);
  detail::PresetChoice preset = detail::choose_preset(options.preset, problem.a_format,
                                                      problem.b_format, &PresetMode::gemm_maturity);
  const int chunk = choose_chunk(preset, options.fast);
  const SplitK split = choose_split(preset, options.splitk);
  if (split.count > 1 && preset.mode.gemm_maturity == Maturity::experimental) {
    preset.warnings.push_back(
        {WarningKind::unverified_split,
         fmt::format("no recording backs split-K on {} with {} inputs; it follows a published rule",
                     preset.name, name(problem.a_format))});
  }

  const detail::DefaultFloatMode float_mode;
  Plan plan;
  plan.problem_ = problem;
  plan.unit_ = preset.mode.unit;
  plan.schedule_ = detail::make_schedule(problem.k, problem.a_format, split, chunk);
  plan.epilogue_ = choose_epilogue(problem, options);
  return {std::move(plan),      preset.name, preset.mode.gemm_maturity,
          preset.mode.evidence, split,       preset.warnings};
}

}  // namespace mmaemu
