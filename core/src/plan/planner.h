#pragma once

#include "plan/target.h"

namespace mmaemu::detail {

/// Plans one call. What it has found is still there after it throws.
class Planner {
 public:
  /// Throws InvalidArgumentError. `options` must outlive the planner.
  Planner(const Problem& problem, const GemmOptions& options);

  /// Throws what plan_gemm() does. Call it once.
  CallPlan plan();

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const Explanation& found() const { return found_; }

 private:
  SplitDecision decide_split(const PresetMode& mode);
  SplitDecision look_up(const Platform& platform, const SplitQuery& query);
  /// With nowhere to look, K is split only as the caller says.
  [[nodiscard]] SplitDecision take_as_given(const PresetMode& mode) const;

  Problem problem_;
  const GemmOptions& options_;
  Inputs inputs_;
  Target target_;
  Explanation found_;
};

/// Needs DefaultFloatMode.
Epilogue choose_epilogue(const Problem& problem, const Inputs& inputs, const GemmOptions& options);

}  // namespace mmaemu::detail
