// From what a call names to its AttentionPlan.
#include <fmt/format.h>

#include <cmath>

#include "attention/builds.h"
#include "attention/evidence.h"
#include "attention/rows.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "plan/recipe_mode.h"
#include "plan/target.h"
#include "support/strings.h"

namespace mmaemu {

void detail::check_attention_problem(const AttentionProblem& problem) {
  const auto [heads, queries, keys, size, format, kv_heads, batch] = problem;
  for (const auto& [what, count] : {std::pair{"the batch", batch},
                                    {"the number of heads", heads},
                                    {"the number of K's heads", kv_heads},
                                    {"the number of queries", queries},
                                    {"the number of keys", keys},
                                    {"the head size", size}})
    detail::check_dimension(what, count);
  if (kv_heads == 0 || heads == 0 || heads % kv_heads != 0) {
    throw InvalidArgumentError(
        fmt::format("Q has {} and K has {}; Q's must be a multiple of K's, and neither can be 0",
                    detail::counted(heads, "head"), kv_heads));
  }
  detail::check_dimension("the number of heads in the batch", batch * heads);
  detail::check_dimension("the number of Q's rows", batch * heads * queries);
  detail::check_dimension("the number of K's rows", batch * kv_heads * keys);
  if (size == 0) throw InvalidArgumentError("the head size is 0");
}

namespace {

/// More than any GPU has.
constexpr int most_sms = 256;

void check_build_takes(const detail::Build& build, const AttentionProblem& problem, bool is_paged) {
  if (!is_16_bit(problem.format) && !(build.is_third && problem.format == Format::e4m3)) {
    std::vector<Remedy> remedies;
    if (problem.format == Format::e4m3) remedies = {{"kernel", "fa3", "(or fa3-vllm) for FP8"}};
    throw UnsupportedFeatureError(
        fmt::format("the build {} takes the formats {}, not {}", build.name,
                    build.is_third ? "bf16, fp16 and e4m3" : "bf16 and fp16", name(problem.format)),
        remedies);
  }
  // The others' callers pad a head with zeros.
  const int step = build.is_third ? 16 / info(problem.format).bytes : 1;
  if (problem.size > max_head_size || problem.size % step != 0) {
    throw UnsupportedFeatureError(
        fmt::format("the build {} has no head size of {}: in {} it takes {}up to {}", build.name,
                    problem.size, name(problem.format),
                    step > 1 ? fmt::format("multiples of {} ", step) : "", max_head_size));
  }
  if (is_paged && build.kernel == AttentionKernel::torch)
    throw UnsupportedFeatureError("paged keys are not modelled for the build torch",
                                  {{"kernel", "fa2", "(or fa3-vllm) for vLLM's"}});
}

void check_options(const detail::Build& build, const AttentionOptions& options) {
  const auto check = [](const char* what, std::int64_t value, std::int64_t least,
                        std::int64_t most) {
    if (value < least || value > most)
      throw InvalidArgumentError(
          fmt::format("{} must be from {} to {}, not {}", what, least, most, value));
  };
  for (const std::int64_t side : {options.window.left, options.window.right})
    check("each side of the window", side, -1, max_dimension);
  check("the number of splits", options.splits.value_or(1), 1, build.most_splits);
  check("the number of SMs", options.sms.value_or(1), 1, 1 << 16);
  if (const int block = options.key_block.value_or(8);
      block % 8 != 0 || block < 8 || block > max_key_block) {
    throw InvalidArgumentError(fmt::format(
        "the key block must be a multiple of 8 from 8 to {}, not {}", max_key_block, block));
  }
  if (const float scale = options.scale.value_or(1); !std::isnormal(scale) || scale < 0)
    throw InvalidArgumentError(fmt::format("the scale must be finite and above 0, not {}", scale));
}

}  // namespace

class AttentionPlanner {
 public:
  AttentionPlanner(const AttentionProblem& problem, const AttentionOptions& options)
      : problem_(problem),
        options_(options),
        build_(detail::build_of(options.kernel.value_or(AttentionKernel::torch))) {
    detail::check_attention_problem(problem);
    check_options(build_, options);
    check_build_takes(build_, problem, options.paged);
    target_ = detail::choose_gpu_target({.preset = options.preset,
                                         .profile = options.profile,
                                         .gpu = options.gpu,
                                         .catalog = options.catalog});
    if (target_.is_gpu && target_.preset.is_amd()) {
      throw UnsupportedFeatureError(
          "AMD's attention kernels and special functions are not modelled",
          {{"preset", target_.preset.name,
            "for a stand-in: NVIDIA's kernel on these matrix cores"}});
    }
    if (target_.is_gpu && !runs_on(build_, target_.capability)) {
      throw UnsupportedFeatureError(
          fmt::format("the build {} is modelled on {}, and this GPU is sm_{}", build_.name,
                      build_.is_third ? "sm_90 alone" : "sm_80 and later", target_.capability),
          {{"preset", target_.preset.name, "for that build with this arithmetic"}});
    }
    sms_ = options.sms ? options.sms : target_.sm_count;
  }

  [[nodiscard]] PlannedAttention plan() const {
    const detail::Launch launch = launch_of(problem_);
    AttentionPlan plan;
    plan.problem_ = problem_;
    plan.unit_ = target_.preset.mode(problem_.format, problem_.format).unit;
    plan.kernel_ = build_.kernel;
    plan.window_ = launch.window;
    plan.scale_ = options_.scale.value_or(
        static_cast<float>(1 / std::sqrt(static_cast<double>(problem_.size))));
    plan.splits_ = splits_of(launch);
    const detail::AttentionTile tile = tile_of(launch, plan.splits_);
    plan.key_block_ = options_.key_block.value_or(tile.keys);
    plan.tile_rows_ = tile.rows;

    const auto [maturity, evidence] =
        evidence_for(launch, target_.preset, plan.key_block_ == tile.keys);
    PlannedAttention planned{plan,     target_.preset.name, sms_,         source(), maturity,
                             evidence, target_.warnings,    target_.notes};
    if (maturity != Maturity::validated) {
      planned.warnings.push_back(
          detail::experimental(fmt::format("attention by {} in {} on {} is experimental",
                                           build_.name, name(problem_.format), target_.preset.name),
                               evidence));
    }
    if (source() == SplitsSource::assumed && chosen_splits(launch, sms_.value_or(most_sms)) > 1)
      planned.warnings.push_back(assumed_splits());
    return planned;
  }

  [[nodiscard]] std::vector<ContextRange> sweep() const {
    std::vector<ContextRange> ranges;
    const std::int64_t last = std::min(problem_.keys, max_swept_context);
    for (std::int64_t from = 1, to = 0; from <= last; from = to + 1) {
      // Past the longest block, the launchers count in multiples of 64, but for a window's sides.
      to = from <= options_.key_block.value_or(256) ? from
                                                    : std::min(detail::round_up(from, 64), last);
      for (const std::int64_t side : {options_.window.left, options_.window.right}) {
        if (side + 1 >= from) to = std::min(to, std::max(side, from));
      }
      const auto [decoding, decoding_block] = cuts_of(1, to);
      const auto [prefill, prefill_block] = cuts_of(to, to);
      const bool differ = decoding != prefill || std::min<std::int64_t>(decoding_block, to) !=
                                                     std::min<std::int64_t>(prefill_block, to);
      const ContextRange range{from, to, decoding, prefill, decoding_block, prefill_block, differ};
      const auto cuts = [](const ContextRange& each) {
        return std::tuple(each.decoding, each.prefill, each.decoding_key_block,
                          each.prefill_key_block, each.differ);
      };
      if (ranges.empty() || cuts(ranges.back()) != cuts(range)) ranges.push_back(range);
      ranges.back().to = to;
    }
    return ranges;
  }

 private:
  [[nodiscard]] detail::Launch launch_of(const AttentionProblem& problem) const {
    return {build_, problem, options_, target_.capability};
  }

  [[nodiscard]] int splits_of(const detail::Launch& launch) const {
    return source() == SplitsSource::rule ? chosen_splits(launch, sms_.value_or(1))
                                          : options_.splits.value_or(1);
  }

  /// The splits and the key block of a call with these lengths.
  [[nodiscard]] std::pair<int, int> cuts_of(std::int64_t queries, std::int64_t keys) const {
    AttentionProblem problem = problem_;
    problem.queries = queries;
    problem.keys = keys;
    const detail::Launch launch = launch_of(problem);
    const int splits = splits_of(launch);
    return {splits, options_.key_block.value_or(tile_of(launch, splits).keys)};
  }

  [[nodiscard]] SplitsSource source() const {
    if (options_.splits) return SplitsSource::given;
    return sms_ && !build_.is_third ? SplitsSource::rule : SplitsSource::assumed;
  }

  [[nodiscard]] Warning assumed_splits() const {
    const std::string cause = fmt::format(
        "this call may not fill the GPU, and the build {} then splits its keys {}", build_.name,
        build_.is_third ? "if its caller asks, as vLLM does" : "by the count of SMs");
    std::vector<Remedy> remedies{{"splits", "1", "(or another) to state the splits"}};
    if (!build_.is_third) remedies.push_back({"sms", "132", "(or another) to state that count"});
    if (options_.strict) throw SplitKUnknownError(cause, remedies);
    return {WarningKind::assumed_split,
            fmt::format(
                "S = 1 is assumed: {}. Give {}", cause,
                build_.is_third ? "the splits" : "the SMs, the splits, or a GPU such as h100-sxm")};
  }

  const AttentionProblem& problem_;
  const AttentionOptions& options_;
  const detail::Build& build_;
  detail::GpuTarget target_;
  std::optional<int> sms_;
};

AttentionPlan AttentionPlan::part(std::int64_t kv_heads) const {
  if (kv_heads < 1 || kv_heads > problem_.batch * problem_.kv_heads)
    throw InvalidArgumentError(fmt::format("the plan has no {} heads of K and V", kv_heads));
  AttentionPlan own = *this;
  own.problem_.heads = problem_.group() * kv_heads;
  own.problem_.kv_heads = kv_heads;
  own.problem_.batch = 1;
  return own;
}

std::string_view name(SplitsSource source) {
  constexpr std::array names{"explicit", "rule", "assumed"};
  return names.at(static_cast<std::size_t>(source));
}

PlannedAttention plan_attention(const AttentionProblem& problem, const AttentionOptions& options) {
  const detail::DefaultFloatMode float_mode;
  return AttentionPlanner(problem, options).plan();
}

std::vector<ContextRange> splits_by_context(const AttentionProblem& problem,
                                            const AttentionOptions& options) {
  const detail::DefaultFloatMode float_mode;
  return AttentionPlanner(problem, options).sweep();
}

}  // namespace mmaemu
