#include "identify/search.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <map>

namespace mmaemu::detail {
namespace {

/// The work after which no further match is confirmed: some seconds on two cores.
constexpr double confirming_budget = 1.6e11;
constexpr std::size_t finalists_for_nearest = 24;

/// The length in bits of the distance in ulps, so that a few wild outputs do not outweigh the rest.
int distance_bits(std::uint32_t x, std::uint32_t y, std::uint32_t sign) {
  const auto signed_code = [&](std::uint32_t code) {
    return (code & sign) != 0 ? -1 - std::int64_t{code ^ sign} : std::int64_t{code};
  };
  return static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::abs(signed_code(x) - signed_code(y)))));
}

struct Contender {
  const Summation* summation;
  std::vector<const Ending*> endings;  ///< those that have fitted so far
};

struct Attempt {
  std::int64_t distance = INT64_MAX;  ///< of the best ending
  Fit best{};
  std::optional<Window> counterexample;
};

/// Drops the endings that do not fit the window.
Attempt try_on(Subject& subject, Contender& contender, const Window& window) {
  const Summation& summation = *contender.summation;
  const std::vector<float> sums =
      subject.accumulators(subject.gemm(summation.b_transposed), summation.plan, window);
  Attempt trial;
  std::erase_if(contender.endings, [&](const Ending* ending) {
    const Matrix codes = subject.finish(sums, window, *ending);
    const std::uint32_t sign = info(codes.format).sign_bit();
    std::int64_t distance = 0;
    for (std::int64_t i = 0; i < codes.rows; ++i) {
      for (std::int64_t j = 0; j < codes.columns; ++j) {
        const int bits = distance_bits(codes.code(i, j),
                                       ending->out.code(window.row(i), window.column(j)), sign);
        if (bits != 0 && distance == 0)
          trial.counterexample = Window{{window.row(i), 1}, {window.column(j), 1}};
        distance += bits;
      }
    }
    if (distance < trial.distance) {
      trial.distance = distance;
      trial.best = {&summation, ending};
    }
    return distance != 0;
  });
  return trial;
}

Contender contender_for(const Summation& summation, const Candidates& candidates) {
  Contender contender{&summation, {}};
  for (const Ending& ending : candidates.endings) {
    if (summation.takes(ending)) contender.endings.push_back(&ending);
  }
  return contender;
}

/// `ranked` has each summation by its distance on a first sample.
Fit find_nearest(Subject& subject, const Candidates& candidates,
                 const std::multimap<std::int64_t, const Summation*>& ranked,
                 const Window& window) {
  Attempt best;
  std::size_t tried = 0;
  for (const auto& [distance, summation] : ranked) {
    if (tried++ == finalists_for_nearest) break;
    Contender contender = contender_for(*summation, candidates);
    const Attempt trial = try_on(subject, contender, window);
    if (trial.distance < best.distance ||
        (trial.distance == best.distance && summation < best.best.summation))
      best = trial;
  }
  return best.best;
}

}  // namespace

SearchResult search_candidates(Subject& subject, const Candidates& candidates, bool exhaustive) {
  const std::int64_t outputs = subject.problem.m * subject.problem.n;
  const std::array samples{subject.sample(4, 16), subject.sample(16, 32), subject.sample(48, 128)};
  // An output that refuted one summation is likely to refute its like.
  std::vector<Window> counterexamples;
  std::multimap<std::int64_t, const Summation*> ranked;
  SearchResult result;
  for (const Summation& summation : candidates.summations) {
    Contender contender = contender_for(summation, candidates);
    const std::int64_t distance = try_on(subject, contender, samples[0]).distance;
    if (summation.is_yardstick) ranked.emplace(distance, &summation);
    bool is_confirmed = samples[0].size() == outputs;
    const auto try_each = [&](std::span<const Window> windows, bool learns) {
      for (const Window& window : windows) {
        if (is_confirmed || contender.endings.empty()) return;
        const Attempt trial = try_on(subject, contender, window);
        is_confirmed = window.size() == outputs;
        if (learns && trial.counterexample) counterexamples.push_back(*trial.counterexample);
      }
    };
    try_each(std::span(samples).subspan(1), false);
    try_each(counterexamples, false);
    if (exhaustive || result.confirmed.empty() ||
        subject.work() + Subject::cost(summation.plan, outputs) <= confirming_budget) {
      try_each(subject.bands(), true);
      is_confirmed = true;
    }
    for (const Ending* ending : contender.endings)
      (is_confirmed ? result.confirmed : result.unconfirmed).push_back({&summation, ending});
  }
  if (result.confirmed.empty())
    result.nearest = find_nearest(subject, candidates, ranked, samples.back());
  return result;
}

}  // namespace mmaemu::detail
