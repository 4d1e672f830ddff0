// How the split changes with the batch size, and how many outputs change with it.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "kernel/queue.h"
#include "mmaemu/explain.h"
#include "mmaemu/generate.h"
#include "numerics/matrices.h"
#include "plan/extras.h"
#include "plan/parts.h"
#include "plan/planner.h"
#include "plan/summation.h"
#include "plan/target.h"

namespace mmaemu {
namespace {

/// A corner of the seeded problem, whose outputs depend on the split and not on M or N.
class Sample {
 public:
  static constexpr std::int64_t largest_k = 1 << 24;

  /// `whole` must outlive it.
  Sample(const Plan& whole, Format output)
      : whole_(whole),
        output_(output),
        side_(std::clamp<std::int64_t>((1 << 22) / (whole.problem().k + 1), 1, 32)) {}

  [[nodiscard]] int size() const { return static_cast<int>(side_ * side_); }

  int changed_between(const SplitK& one, const SplitK& other) {
    const std::vector<std::uint32_t>& before = outputs(one);
    const std::vector<std::uint32_t>& after = outputs(other);
    int changed = 0;
    for (std::size_t i = 0; i < before.size(); ++i) changed += before[i] != after[i] ? 1 : 0;
    return changed;
  }

 private:
  const std::vector<std::uint32_t>& outputs(const SplitK& split) {
    std::vector<std::uint32_t>& codes = outputs_[to_string(split)];
    if (!codes.empty()) return codes;
    const Plan plan = detail::with_split(whole_, split, output_);
    const detail::NewMatrix out = detail::allocate_matrix(plan.epilogue().format, 1, size());
    if (!data_) data_ = seeded_data();
    detail::Gemm gemm = *data_;
    gemm.plan = &plan;
    gemm.out = out.data;
    detail::run_bound({gemm}, {});
    for (int i = 0; i < size(); ++i) codes.push_back(out.matrix.code(0, i));
    return codes;
  }

  /// Of the plan's extras, it has those that come before the merge. Block scales are 1.
  [[nodiscard]] detail::Gemm seeded_data() const {
    const auto [m, n, k, a, b] = whole_.problem();
    detail::Gemm gemm{&whole_, random_matrix(side_, k, a, 0, 0), random_matrix(side_, k, b, 0, 1)};
    if (whole_.inputs().sparse_a) {
      const SparseMatrix sparse = compress_sparse(gemm.a, true);
      gemm.a = sparse.values;
      gemm.extras.a_positions = sparse.positions;
    }
    if (const RecipeInfo& rule = info(whole_.inputs().recipe); rule.block != 0) {
      gemm.extras.block_scales_a = gemm.extras.block_scales_b = detail::build_matrix(
          rule.scale_format, side_, detail::divide_up(k, rule.block),
          [&](std::int64_t, std::int64_t) { return encode(1, rule.scale_format); });
    }
    return gemm;
  }

  const Plan& whole_;
  Format output_;
  std::int64_t side_;
  std::optional<detail::Gemm> data_;  ///< made when first needed, and the same for every split
  std::map<std::string, std::vector<std::uint32_t>> outputs_;
};

void extend(std::vector<SweepRange>& ranges, std::int64_t m,
            const std::optional<SplitDecision>& decision) {
  const std::optional<SplitK> split = decision ? std::optional(decision->split) : std::nullopt;
  const auto are_apart = [](SplitSource one, SplitSource other) {
    return one != other && (is_guess(one) || is_guess(other));
  };
  if (ranges.empty() || ranges.back().split != split ||
      (decision && are_apart(ranges.back().sources[0], decision->source))) {
    ranges.push_back({.from = m, .split = split, .verified = decision.has_value()});
  }
  SweepRange& range = ranges.back();
  range.to = m;
  if (!decision) return;
  range.verified = range.verified && decision->verified;
  if (decision->confidence)
    range.confidence = std::min(range.confidence.value_or(1), *decision->confidence);
  if (std::ranges::count(range.sources, decision->source) == 0) {
    range.sources.push_back(decision->source);
  }
}

bool is_unsure(const SweepRange& range) {
  return !range.split || range.sources[0] == SplitSource::assumed;
}

/// predict(m) gives a decision, or nothing.
template <class Predict>
void quote_predictions(std::vector<SweepRange>& ranges, Predict predict) {
  std::int64_t left = max_quoted_predictions;
  for (SweepRange& range : ranges) {
    std::vector<PredictedRange>& quoted = range.predictions;
    for (std::int64_t m = range.from; m <= range.to && is_unsure(range) && left > 0; ++m, --left) {
      const std::optional<SplitDecision> predicted = predict(m);
      if (!predicted) return;
      if (quoted.empty() || quoted.back().split != predicted->split)
        quoted.push_back({m, m, predicted->split, 1});
      quoted.back().to = m;
      quoted.back().confidence =
          std::min(quoted.back().confidence, predicted->confidence.value_or(0));
    }
  }
}

void measure_changes(std::vector<SweepRange>& ranges, Sample sample,
                     std::span<const Scheme> schemes, Merge merge) {
  std::optional<SplitK> last;
  for (SweepRange& range : ranges) {
    if (!schemes.empty() && is_unsure(range)) {
      for (const int count : {2, 4, 8}) {
        const double changed = sample.changed_between({}, {count, schemes[0], merge});
        range.shares_if_split.emplace_back(count, changed / sample.size());
      }
    }
    const std::optional<SplitK> split = range.split;
    if (!split) continue;
    if (last && *last != *split) {
      range.changed = sample.changed_between(*last, *split);
      range.samples = sample.size();
    }
    last = split;
  }
}

}  // namespace

std::vector<SweepRange> sweep_m(const Problem& problem, const GemmOptions& options,
                                std::int64_t from, std::int64_t to) {
  if (from < 1 || to < from || to > max_dimension || to - from >= max_sweep_length) {
    throw InvalidArgumentError(fmt::format(
        "cannot sweep M from {} to {}: a sweep rises from 1 or more, over at most {} values below "
        "2^31",
        from, to, max_sweep_length));
  }
  // No refusal but that of an unknown split depends on M.
  Problem first = problem;
  first.m = from;
  const bool is_given = std::holds_alternative<SplitK>(options.splitk);
  GemmOptions decided = options;
  if (!is_given) decided.splitk = SplitK{};
  const Explanation planned = detail::plan_call(first, decided);
  const Plan& plan = detail::plan_in(planned);
  const Inputs& inputs = plan.inputs();

  const detail::Target target = detail::choose_target(first, inputs, options);
  std::vector<SweepRange> ranges;
  const auto query_at = [&](std::int64_t m) {
    return split_query(target, {m, first.n, first.k, first.a_format, first.b_format}, inputs,
                       options);
  };
  const auto predict = [&](std::int64_t m) { return predicted_for(target, query_at(m)); };
  const detail::Platform* platform =
      detail::is_rowwise(inputs.recipe) ? nullptr : target.recordings();
  if (platform != nullptr ||
      (options.splitk == SplitRequest(SplitRule::predict) && predict(from))) {
    for (std::int64_t m = from; m <= to; ++m) {
      const auto decision =
          platform != nullptr ? resolve(*platform, query_at(m)).decision : predict(m);
      extend(ranges, m,
             decision ? std::optional(detail::as_stated(*decision, options)) : std::nullopt);
    }
  } else {
    extend(ranges, from, is_given ? planned.decision : std::nullopt);
    ranges[0].to = to;
  }
  quote_predictions(ranges, predict);
  if (planned.mode && problem.k <= Sample::largest_k && options.accumulator == Format::fp32)
    measure_changes(ranges, Sample(plan, options.out_dtype), planned.mode->schemes,
                    options.merge.value_or(Merge::wide));
  return ranges;
}

}  // namespace mmaemu
