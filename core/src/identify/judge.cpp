#include "identify/judge.h"

#include <fmt/format.h>

#include <algorithm>

#include "identify/fault_search.h"
#include "identify/words.h"

namespace mmaemu::detail {
namespace {

/// cuBLAS may merge the splits of a 16-bit product in the output's format.
bool is_vendors_merge(const NarrowSums& way, const Problem& problem, Format output,
                      const Contract& contract) {
  return way.format == problem.a_format && way.format == output && way.parts > 1 &&
         way.parts <= most_identified_splits && way.length % 64 == 0 &&
         (!way.rounds_total || way.length > most_accumulator_step) &&
         contract.merge != Merge::wide && (!contract.split || contract.split->count >= way.parts);
}

/// Whether the typical sum is no larger than products of random signs would make it.
bool sums_cancel(const Sample& sample) {
  const auto large = std::ranges::count_if(sample.outputs, [](const Output& output) {
    return std::abs(output.exact - output.bias) > 2 * output.norm;
  });
  return 4 * large < std::ssize(sample.outputs);
}

}  // namespace

bool judge(Subject& subject, const Candidates& candidates, const Candidates& unbound,
           const Fit& nearest, const Contract& contract, Identification& result) {
  const bool may_cast_twice = std::ranges::any_of(candidates.endings, [](const Ending& ending) {
    return ending.bias_order == BiasOrder::after_cast;
  });
  Examiner examiner(subject, nearest, may_cast_twice);
  const Sample sample(examiner, whole_of(subject.problem));
  Noise noise = measure_noise(sample, candidates);
  result.bound = describe_summation(noise.summation->names[0]);
  NarrowSearch narrow = search_narrow_sums(sample);
  if (narrow.found && !candidates.endings[0].is_amd &&
      is_vendors_merge(*narrow.found, subject.problem, nearest.ending->out.format, contract)) {
    result.notes.push_back(
        narrow.found->text() +
        ", as cuBLAS may have them. A stated split of 1, or the merge wide, excludes that");
    result.bound += fmt::format(", with partial sums in {}", name(narrow.found->format));
    noise.level = std::max(noise.level, narrow.found->level);
    narrow.found.reset();
  }

  if (narrow.found && contract.accumulator == narrow.found->format) narrow.found.reset();

  const Survey survey = survey_outputs(examiner, noise, result);
  const Limits limits(survey, noise);
  if (!sample.outputs.empty()) result.sharpness = limits.sharpness(sample);
  result.verdict = Verdict::plausible;
  // Sums that do not cancel all err alike, so a way that is not the kernel's can fit them.
  if (limits.pass(result.outliers) && !sums_cancel(sample)) narrow.found.reset();
  std::string fault =
      narrow.found ? narrow.found->text() : find_fault(sample, noise, survey, limits, result);
  const bool is_explained = !fault.empty() || limits.pass(result.outliers);
  if (!is_explained) fault = describe_errors(limits, noise, measure_noise(sample, unbound), narrow);
  if (!fault.empty()) {
    result.verdict = Verdict::wrong;
    result.faults.push_back(std::move(fault));
  } else if (const char* reason = limits.blindness(sample)) {
    result.verdict = Verdict::inconclusive;
    result.notes.push_back(
        fmt::format("{}. Test on operands of both signs, such as those of "
                    "`gemm --revealing` or `testing.inputs`",
                    reason));
  }
  return is_explained;
}

}  // namespace mmaemu::detail
