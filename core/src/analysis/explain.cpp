#include "mmaemu/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "kernel/backends.h"
#include "mmaemu/generate.h"
#include "plan/extras.h"
#include "plan/planner.h"

namespace mmaemu {
namespace {

/// A corner of the seeded problem, whose outputs depend on the split and not on M or N.
class Sample {
 public:
  static constexpr std::int64_t largest_k = 1 << 24;

  Sample(const Problem& problem, const GemmOptions& options, const std::string& preset)
      : problem_(problem), options_{preset,
                                    options.fast,
                                    SplitK{},
                                    options.out_dtype,
                                    options.scale_a,
                                    options.scale_b,
                                    options.scale_result,
                                    options.accumulate} {
    problem_.m = problem_.n = std::clamp<std::int64_t>((1 << 22) / (problem.k + 1), 1, 32);
  }

  [[nodiscard]] int size() const { return static_cast<int>(problem_.m * problem_.n); }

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
    options_.splitk = split;
    const auto [m, n, k, a, b] = problem_;
    const Plan plan = plan_gemm(problem_, options_).plan;
    std::vector<std::byte> bytes(output_bytes(plan));
    run_gemm(plan, random_matrix(m, k, a, 0, 0), random_matrix(n, k, b, 0, 1).transposed(), bytes);
    const Matrix out = Matrix::row_major(bytes.data(), plan.epilogue().format, 1, size());
    for (int i = 0; i < size(); ++i) codes.push_back(out.code(0, i));
    return codes;
  }

  Problem problem_;
  GemmOptions options_;
  std::map<std::string, std::vector<std::uint32_t>> outputs_;
};

void extend(std::vector<SweepRange>& ranges, std::int64_t m,
            const std::optional<SplitDecision>& decision) {
  const std::optional<SplitK> split = decision ? std::optional(decision->split) : std::nullopt;
  if (ranges.empty() || ranges.back().split != split ||
      (decision && (ranges.back().sources[0] == SplitSource::assumed) !=
                       (decision->source == SplitSource::assumed))) {
    ranges.push_back({.from = m, .split = split, .verified = decision.has_value()});
  }
  SweepRange& range = ranges.back();
  range.to = m;
  if (!decision) return;
  range.verified = range.verified && decision->verified;
  if (std::ranges::count(range.sources, decision->source) == 0) {
    range.sources.push_back(decision->source);
  }
}

void measure_changes(std::vector<SweepRange>& ranges, Sample sample,
                     std::span<const Scheme> schemes) {
  std::optional<SplitK> last;
  for (SweepRange& range : ranges) {
    if (!schemes.empty() && (!range.split || range.sources[0] == SplitSource::assumed)) {
      for (const int count : {2, 4, 8}) {
        const double changed = sample.changed_between({}, {count, schemes[0]});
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

Explanation explain(const Problem& problem, const GemmOptions& options,
                    const std::string& backend) {
  detail::Planner planner(problem, options);
  detail::BackendChoice choice{};
  std::exception_ptr refusal;
  try {
    choice = detail::Backends::built_in().choose(backend, planner.plan().plan);
  } catch (const InvalidArgumentError&) {
    throw;
  } catch (const Error&) {
    refusal = std::current_exception();
  }

  Explanation result = planner.found();
  result.refusal = refusal;
  result.backend = choice.name;
  result.warnings.insert(result.warnings.end(), choice.warnings.begin(), choice.warnings.end());
  const detail::Target& target = planner.target();
  if (!result.steps.empty() && result.steps.back().source == SplitSource::assumed) {
    result.hints =
        nearest_shapes(*target.recordings(), split_query(target, problem, result.inputs, options));
  }
  return result;
}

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
  detail::Planner planner(first, decided);
  const SplitDecision given = planner.plan().decision;
  const Inputs& inputs = planner.found().inputs;

  const detail::Target target = detail::choose_target(first, inputs, options);
  std::vector<SweepRange> ranges;
  if (target.recordings() != nullptr && !detail::is_rowwise(inputs.recipe)) {
    for (Problem each = first; each.m <= to; ++each.m) {
      const detail::SplitQuery query = split_query(target, each, inputs, options);
      extend(ranges, each.m, resolve(*target.recordings(), query).decision);
    }
  } else {
    extend(ranges, from, is_given ? std::optional(given) : std::nullopt);
    ranges[0].to = to;
  }
  if (const auto& mode = planner.found().mode; mode && problem.k <= Sample::largest_k)
    measure_changes(ranges, {problem, options, target.preset.name}, mode->schemes);
  return ranges;
}

}  // namespace mmaemu
