// Finding the build, key block and splits that gave an output.
#include <algorithm>
#include <cmath>
#include <set>

#include "attention/judge.h"
#include "attention/rows.h"
#include "mmaemu/diff.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"

namespace mmaemu {
namespace detail {
namespace {

struct AttentionCandidate {
  PlannedAttention planned;
  double distance = 0;  ///< from the output, on the probed row

  [[nodiscard]] AttentionConfiguration configuration() const {
    const AttentionPlan& plan = planned.plan;
    return {plan.kernel(), planned.preset, plan.key_block(), plan.splits()};
  }
};

class AttentionSearch {
 public:
  AttentionSearch(const AttentionProblem& problem, const AttentionOptions& options,
                  const AttentionOperands& operands, const Matrix& out, const RunOptions& running)
      : problem_(problem), options_(options), operands_(operands), out_(out), running_(running) {
    options_.strict = false;
  }

  AttentionIdentification run() {
    const std::vector<AttentionOptions> bases = builds_and_targets();
    check_operands(plan_attention(problem_, bases.at(0)).plan, operands_);
    check_matrix("the output", out_, problem_.out_format(), "as Q is", problem_.rows(),
                 problem_.size);
    if (problem_.rows() == 0) throw InvalidArgumentError("an empty output shows nothing");
    for (AttentionOptions base : bases) {
      try_splits(base);
      base.paged = base.kernel != AttentionKernel::torch;
      try_splits(base);
    }
    // Another release may have had other blocks.
    if (result_.matches.empty() && !options_.key_block) {
      for (AttentionOptions base : bases) {
        for (const int block : known_key_blocks()) {
          base.key_block = block;
          try_splits(base);
        }
      }
    }
    result_.configurations = static_cast<int>(tried_.size());
    if (result_.matches.empty() && nearest_) judge(*nearest_);
    return result_;
  }

 private:
  /// Those that take the problem. If none does, it throws the last one's refusal.
  [[nodiscard]] std::vector<AttentionOptions> builds_and_targets() const {
    const bool names_target =
        !options_.gpu.empty() || !options_.preset.empty() || !options_.profile.empty();
    std::vector<AttentionOptions> found;
    std::exception_ptr refusal;
    for (const Build& build : builds()) {
      // Every other preset has the 16-bit unit of one of these.
      for (const bool is_ampere : {false, true}) {
        if (options_.kernel.value_or(build.kernel) != build.kernel ||
            (is_ampere && (names_target || build.is_third)))
          continue;
        AttentionOptions each = options_;
        each.kernel = build.kernel;
        if (is_ampere) each.preset = "ampere";
        try {
          plan_attention(problem_, each);
          found.push_back(each);
        } catch (const Error&) {
          if (!refusal || problem_.format == Format::e4m3) refusal = std::current_exception();
        }
      }
    }
    if (found.empty()) std::rethrow_exception(refusal);
    return found;
  }

  void try_splits(AttentionOptions options) {
    const int most = build_of(options.kernel.value_or(AttentionKernel::torch)).most_splits;
    std::set<std::vector<std::int64_t>> cuts;
    for (int splits = options_.splits.value_or(1); splits <= options_.splits.value_or(most);
         ++splits) {
      options.splits = splits;
      AttentionCandidate candidate{plan_attention(problem_, options)};
      if (cuts.insert(cuts_of(candidate.planned.plan)).second &&
          tried_.insert(candidate.configuration()).second)
        try_candidate(candidate);
    }
  }

  /// Where each tile's first split ends, which says how long all are. Empty splits change no bit.
  [[nodiscard]] std::vector<std::int64_t> cuts_of(const AttentionPlan& plan) const {
    std::vector<std::int64_t> cuts{plan.key_block()};
    for (std::int64_t tile = 0; tile * plan.tile_rows() < problem_.group() * problem_.queries;
         ++tile)
      cuts.push_back(keys_of_split(plan, tile, 0).end);
    return cuts;
  }

  [[nodiscard]] Matrix output_of(const AttentionPlan& plan, std::int64_t first,
                                 std::int64_t count) const {
    const NewMatrix out = allocate_matrix(out_.format, count, problem_.size);
    std::vector<float> lse(count);
    run_rows({plan, operands_, first, count, out.data, lse.data()}, running_);
    return out.matrix;
  }

  /// From the last row, which has the most keys, in ever more rows at a time.
  void try_candidate(AttentionCandidate& candidate) {
    for (std::int64_t end = problem_.rows(), count = 1; end > 0; end -= count, count *= 16) {
      count = std::min(count, end);
      const Matrix own = output_of(candidate.planned.plan, end - count, count);
      const Matrix given = rows_in(out_, {end - count, count});
      for (std::int64_t i = 0; end == problem_.rows() && i < problem_.size; ++i)
        candidate.distance += std::abs(own.value(0, i) - given.value(0, i));
      if (diff(own, given, 0).mismatches() == 0) continue;
      if (!nearest_ || candidate.distance < nearest_->distance) nearest_ = candidate;
      return;
    }
    result_.matches.push_back(candidate.configuration());
  }

  void judge(const AttentionCandidate& nearest) {
    const Matrix own = output_of(nearest.planned.plan, 0, problem_.rows());
    result_.nearest = nearest.configuration();
    result_.mismatches = diff(own, out_, 0).mismatches();
    judge_attention(nearest.planned.plan, operands_, own, out_, result_);
  }

  const AttentionProblem& problem_;
  AttentionOptions options_;
  const AttentionOperands& operands_;
  const Matrix& out_;
  const RunOptions& running_;
  std::set<AttentionConfiguration> tried_;
  std::optional<AttentionCandidate> nearest_;
  AttentionIdentification result_;
};

}  // namespace
}  // namespace detail

AttentionIdentification identify_attention(const AttentionProblem& problem,
                                           const AttentionOptions& options,
                                           const AttentionOperands& operands, const Matrix& out,
                                           const RunOptions& running) {
  const detail::DefaultFloatMode float_mode;
  return detail::AttentionSearch(problem, options, operands, out, running).run();
}

}  // namespace mmaemu
