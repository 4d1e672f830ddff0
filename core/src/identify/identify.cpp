#include "mmaemu/identify.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "identify/judge.h"
#include "identify/noise.h"
#include "identify/words.h"
#include "numerics/float_mode.h"
#include "plan/summation.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

using detail::Fit;

std::vector<Configuration> configurations_of(const std::vector<Fit>& fits) {
  std::vector<Configuration> all;
  for (const auto& [summation, ending] : fits) {
    for (const Configuration& each : summation->names) all.push_back(with_ending(each, *ending));
  }
  return all;
}

/// Narrower formats are tried only in case the output's own gives no match.
void prefer_format(detail::SearchResult& found, Format format) {
  const auto is_narrower = [&](const Fit& fit) { return fit.ending->out.format != format; };
  if (std::ranges::all_of(found.confirmed, is_narrower)) return;
  std::erase_if(found.confirmed, is_narrower);
  std::erase_if(found.unconfirmed, is_narrower);
}

void note_ambiguity(const detail::SearchResult& found, Identification& result) {
  if (result.matches.size() > 1) {
    result.ambiguity = detail::ambiguity_note(result.matches, found.confirmed.size() == 1);
    result.notes.push_back(result.ambiguity);
  }
  if (!result.unconfirmed.empty()) {
    result.notes.push_back(fmt::format(
        "{} more fit every sampled output, and were not run on all; an exhaustive search does that",
        result.unconfirmed.size()));
  }
}

/// Whether the nearest configuration misses so many sums that another cannot match them by chance.
bool are_many(const Places& mismatches, const Problem& problem) {
  const auto spans = [](const std::vector<IndexRange>& ranges, std::int64_t size) {
    std::int64_t lines = 0;
    for (const IndexRange& range : ranges) lines += range.size();
    return lines >= std::min<std::int64_t>(size, 8);
  };
  return mismatches.count >= 16 && spans(mismatches.rows, problem.m) &&
         spans(mismatches.columns, problem.n);
}

/// Bits that a configuration outside the contract gives are a fault, if its chains are longer.
void check_contract(detail::Subject& subject, const detail::Candidates& allowed,
                    const detail::Candidates& all, Identification& result) {
  const detail::SearchResult found = search_candidates(subject, all, false);
  if (found.confirmed.empty()) return;
  const auto is_no_worse = [&](const Fit& fit) {
    const Plan& plan = fit.summation->plan;
    return std::ranges::any_of(allowed.summations, [&](const detail::Summation& each) {
      return each.plan.unit() == plan.unit() &&
             detail::rounds_sums(each.plan) >= detail::rounds_sums(plan) &&
             detail::longest_chain(each.plan) >= detail::longest_chain(plan);
    });
  };
  const auto fit = std::ranges::find_if(found.confirmed, is_no_worse);
  const bool is_worse = fit == found.confirmed.end();
  const std::string text =
      fmt::format("the bits are those of {}, which the contract excludes",
                  detail::describe_configurations(
                      {configurations_of({is_worse ? found.confirmed[0] : *fit}).data(), 1})[0]);
  if (is_worse || result.verdict == Verdict::wrong) {
    result.verdict = Verdict::wrong;
    result.faults = {text};
    result.places.clear();
  } else {
    result.notes.push_back(text + ". It is no less accurate");
  }
}

}  // namespace

std::string_view name(Verdict verdict) {
  constexpr std::array names{"exact", "plausible", "inconclusive", "wrong"};
  return names.at(static_cast<std::size_t>(verdict));
}

GemmOptions configured(GemmOptions options, const Configuration& configuration) {
  options.preset = configuration.preset;
  options.profile.clear();
  options.gpu.clear();
  options.workspace.reset();
  options.fast = configuration.fast;
  options.restart = configuration.restart;
  options.splitk = configuration.split;
  options.merge.reset();
  options.k_order.reset();
  options.accumulator = configuration.accumulator;
  options.recipe = configuration.recipe;
  options.scale_order = configuration.scale_order;
  options.bias_order = configuration.bias_order;
  options.out_dtype = configuration.out_dtype;
  return options;
}

Identification identify(const Matrix& a, const Matrix& b, const Matrix& out,
                        const GemmOptions& options, const IdentifyOptions& search) {
  const detail::DefaultFloatMode float_mode;
  const detail::Contract contract(options, search);
  detail::Subject subject(a, b, out, options, search);
  const detail::Candidates candidates =
      list_candidates(subject, options, contract, out, search.may_be_widened);
  detail::SearchResult found = search_candidates(subject, candidates, search.exhaustive);
  prefer_format(found, out.format);

  Identification result{.outputs = out.rows * out.columns,
                        .matches = configurations_of(found.confirmed),
                        .unconfirmed = configurations_of(found.unconfirmed)};
  for (const detail::Summation& summation : candidates.summations) {
    const auto endings = std::ranges::count(candidates.endings, summation.plan.unit().is_amd(),
                                            &detail::Ending::is_amd);
    result.configurations += static_cast<int>(std::ssize(summation.names) * endings);
  }
  note_ambiguity(found, result);
  const Configuration best =
      result.matches.empty() ? configurations_of({found.nearest})[0] : result.matches[0];
  if (result.matches.empty()) {
    result.nearest = best;
    std::optional<detail::Candidates> unbound;
    if (contract != detail::Contract{})
      unbound = list_candidates(subject, options, {}, out, search.may_be_widened);
    if (!judge(subject, candidates, unbound ? *unbound : candidates, found.nearest, contract,
               result)) {
      // Another GPU's bits would explain it.
      unbound = list_candidates(subject, configured(options, {.recipe = subject.inputs.recipe}), {},
                                out, search.may_be_widened);
    }
    if (unbound && are_many(result.mismatches, subject.problem))
      check_contract(subject, candidates, *unbound, result);
  }
  if (const auto note = detail::vector_note(subject.problem);
      note && result.matches.empty() && !found.nearest.ending->is_amd)
    result.notes.push_back(*note);
  if (result.matches.empty() && found.nearest.ending->is_amd) {
    result.notes.emplace_back(
        "AMD's GEMMs are modelled as one chain in order of k. Most of hipBLASLt's kernels take K "
        "in another order, and so have other bits");
  }
  if (result.matches.empty() && candidates.untried_format) {
    result.notes.push_back(fmt::format(
        "{} holds all of the output's values, but they are so few that this may be chance. If it "
        "was widened from 16 bits, state that as its format",
        name(*candidates.untried_format)));
  }
  if (best.out_dtype != out.format) {
    result.notes.push_back(fmt::format("the output is stored as fp32, but {} holds all its values",
                                       name(best.out_dtype)));
  }
  if (result.verdict == Verdict::exact)
    result.warnings = plan_gemm(subject.problem, configured(options, best)).warnings;
  return result;
}

}  // namespace mmaemu
