// A GEMM's plan without running it, with the reasons for it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "mmaemu/plan.h"

namespace mmaemu {

/// Throws only InvalidArgumentError: a refusal is part of the result.
Explanation explain(const Problem& problem, const GemmOptions& options,
                    const std::string& backend = "auto");

inline constexpr std::int64_t max_sweep_length = 1 << 20;

/// Consecutive batch sizes with one prediction.
struct PredictedRange {
  std::int64_t from = 0;
  std::int64_t to = 0;
  SplitK split;
  double confidence = 0;  ///< the least among them
};

/// A sweep quotes predictions for no more batch sizes than this.
inline constexpr std::int64_t max_quoted_predictions = 4096;

/// Consecutive batch sizes with one split.
struct SweepRange {
  std::int64_t from = 0;
  std::int64_t to = 0;          ///< inclusive
  std::optional<SplitK> split;  ///< none if it is unknown
  std::vector<SplitSource> sources;
  bool verified = false;
  /// Where the split is not that of the last range that has one: how many of `samples` seeded
  /// outputs get other bits. Otherwise, and for K above 2^24, both are 0.
  int changed = 0;
  int samples = 0;
  /// Where the split is unknown or assumed, and the preset can split: for S = 2, 4 and 8, the share
  /// of seeded outputs whose bits are not those of S = 1. Empty for K above 2^24.
  std::vector<std::pair<int, double>> shares_if_split;
  std::optional<double> confidence;  ///< the least, where the split is predicted
  /// Where it is unknown or assumed: what SplitRule::predict would give.
  std::vector<PredictedRange> predictions;
};

/// The splits of a problem with each M from `from` to `to` in place of its own. Assumed and
/// predicted splits have ranges of their own, and those that nothing looks up are unknown. Throws
/// what plan_gemm() does, but for SplitKUnknownError.
std::vector<SweepRange> sweep_m(const Problem& problem, const GemmOptions& options,
                                std::int64_t from, std::int64_t to);

}  // namespace mmaemu
