// Planning: defaults and validation end in an immutable Plan, which is all that a backend sees.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "mmaemu/error.h"
#include "mmaemu/format.h"
#include "mmaemu/preset.h"
#include "mmaemu/schedule.h"

namespace mmaemu {

/// A [M, K] times B [K, N].
struct Problem {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Format a_format = Format::e4m3;
  Format b_format = Format::e4m3;
};

struct GemmOptions {
  std::string preset;  ///< as parse_preset() takes it; empty means "hopper"
  bool fast = false;   ///< fast accumulation; slow is the default, as in torch
  SplitRequest splitk = SplitRule::automatic;
  Format out_dtype = Format::fp32;
  float scale_a = 1;
  float scale_b = 1;
  float scale_result = 1;   ///< for FP8 output; other outputs ignore it
  bool accumulate = false;  ///< output the raw fp32 accumulator, with no epilogue
};

/// output = cast(rn(fma(accumulator, alpha, +0) * result_scale))
struct Epilogue {
  float alpha = 1;
  float result_scale = 1;
  Format format = Format::fp32;
};

struct CallPlan;

/// Everything that decides a GEMM's bits, and nothing else.
class Plan {
 public:
  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const Unit& unit() const { return unit_; }
  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] const Epilogue& epilogue() const { return epilogue_; }

 private:
  friend CallPlan plan_gemm(const Problem& problem, const GemmOptions& options);
  Plan() = default;

  Problem problem_;
  Unit unit_;
  Schedule schedule_;
  Epilogue epilogue_;
};

/// A plan, with where it came from and how far it can be trusted.
struct CallPlan {
  Plan plan;
  std::string preset;
  Maturity maturity;
  std::string evidence;
  SplitK split;
  std::vector<Warning> warnings;
};

/// Throws InvalidArgumentError or UnsupportedFeatureError. Allocates nothing of the problem's size.
CallPlan plan_gemm(const Problem& problem, const GemmOptions& options);

}  // namespace mmaemu
