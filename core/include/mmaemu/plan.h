// Planning: defaults and validation end in an immutable Plan, which is all that a backend sees.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mmaemu/catalog.h"
#include "mmaemu/decision.h"
#include "mmaemu/error.h"
#include "mmaemu/format.h"
#include "mmaemu/preset.h"
#include "mmaemu/recipe.h"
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

/// At most one of preset, profile and gpu is given. With none, the profile is "hopper".
struct GemmOptions {
  std::string preset;  ///< the arithmetic alone, as parse_preset() takes it
  bool fast = false;   ///< fast accumulation; slow is the default, as in torch
  SplitRequest splitk = SplitRule::automatic;
  Format out_dtype = Format::fp32;
  float scale_a = 1;
  float scale_b = 1;
  float scale_result = 1;  ///< for FP8 output; other outputs ignore it
  bool accumulate =
      false;  ///< output the raw fp32 accumulator, with no epilogue; out_dtype selects the split
  std::string profile;  ///< a platform: its rejections, and its split or a refusal
  std::string gpu;      ///< its preset, and the best that is known of its split
  std::optional<std::int64_t> workspace;  ///< bytes, in place of the profile's
  std::optional<bool> strict;             ///< neither infer nor assume S = 1
  /// If none of the three is given: assume S = 1 where the split is unknown, and run what the
  /// platform rejects under its preset.
  bool forgiving = true;
  std::shared_ptr<const Catalog> catalog;  ///< by default, the shipped tables alone

  Extras extras;
  /// By default, the one that the scales select; row-wise ones then take the platform's order.
  std::optional<Recipe> recipe;
  /// Elements in a chain of slow accumulation, in place of the preset's.
  std::optional<int> restart;
  std::optional<ScaleOrder> scale_order;  ///< in place of the recipe's
  std::optional<BiasOrder> bias_order;    ///< in place of the vendor's library's
  /// For planning without data; `extras` imply them.
  bool sparse_a = false;
  bool lookup_b = false;
  /// What cuBLASLt sees of the caller's strides, under a profile. The tables have no padded
  /// operands, and a column-major output is the product of the transposes.
  bool padded_operands = false;
  bool column_major_output = false;
  /// The type in which the caller has its single scales. A profile's platform takes only fp32.
  Format scale_format = Format::fp32;

  /// For 16-bit inputs, in place of those that come with the split.
  std::optional<Merge> merge;
  std::optional<KOrder> k_order;
  Format accumulator = Format::fp32;  ///< or fp16, which is one chain over all of K
  /// It is one of a batched or grouped product, for which no split is recorded. A profile then
  /// stands for its preset.
  bool is_batched = false;
  std::vector<std::string> conversions;  ///< what was done to a checkpoint; the plan's notes say it
};

/// The recipe, and which of the Extras a run must have.
struct Inputs {
  Recipe recipe = Recipe::tensorwise;
  bool bias = false;
  bool row_scales = false;
  bool column_scales = false;
  bool c = false;
  bool sparse_a = false;
  bool lookup_b = false;

  /// The products in one output, which are what a schedule counts: K, or half of it if A is sparse.
  [[nodiscard]] std::int64_t depth(std::int64_t k) const { return sparse_a ? k / 2 : k; }
};

/// By default, output = cast(rn(fma(accumulator, alpha, +0) * result_scale)).
struct Epilogue {
  float alpha = 1;  ///< rn(scale_a * scale_b)
  float result_scale = 1;
  Format format = Format::fp32;
  float scale_a = 1;
  float scale_b = 1;
  ScaleOrder scale_order = ScaleOrder::product;
  BiasOrder bias_order = BiasOrder::fused;
  bool is_cast_alone = false;  ///< no scale and no bias applies
  /// As hipBLASLt's: a missing bias adds nothing, FP8 output clamps only finite values, and an fp32
  /// NaN is the unit's.
  bool is_amd = false;
};

class Plan;
namespace detail {
Plan make_plan(const Problem& problem, const Unit& unit, Schedule schedule,
               const Epilogue& epilogue, const Inputs& inputs);
}

/// Everything that decides a GEMM's bits, and nothing else.
class Plan {
 public:
  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const Unit& unit() const { return unit_; }
  [[nodiscard]] const Schedule& schedule() const { return schedule_; }
  [[nodiscard]] const Epilogue& epilogue() const { return epilogue_; }
  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  [[nodiscard]] std::int64_t depth() const { return inputs_.depth(problem_.k); }

  /// For m of its rows and n of its columns, which get the bits that they have in the whole.
  /// Planned for themselves they might not, since the split depends on the shape. Throws
  /// InvalidArgumentError if they are more than it has, or not all columns of lookup-table B.
  [[nodiscard]] Plan part(std::int64_t m, std::int64_t n) const;

 private:
  friend Plan detail::make_plan(const Problem&, const Unit&, Schedule, const Epilogue&,
                                const Inputs&);
  Plan() = default;

  Problem problem_;
  Unit unit_;
  Schedule schedule_;
  Epilogue epilogue_;
  Inputs inputs_;
};

/// A plan, with where it came from and how far it can be trusted.
struct CallPlan {
  Plan plan;
  std::string preset;
  Maturity maturity;
  std::string evidence;
  SplitK split;
  std::vector<Warning> warnings;
  SplitDecision decision;  ///< how `split` was found
  std::optional<Profile> profile;
  std::vector<std::string> notes;  ///< what a GPU's name, or forgiving, came to
};

/// What planning found, as far as it came.
struct Explanation {
  std::optional<Profile> profile;
  std::string preset;
  std::optional<PresetMode> mode;  ///< none if the preset lacks the formats
  std::vector<ResolutionStep> steps;
  std::optional<SplitDecision> decision;
  std::vector<Hint> hints;  ///< nearest first, where the split is unknown or assumed
  std::optional<Plan> plan;
  std::string backend;  ///< empty if the call is refused
  std::vector<Warning> warnings;
  std::vector<std::string> notes;
  std::exception_ptr refusal;  ///< the Error that the call would throw, if any
  Inputs inputs;
};

/// Throws InvalidArgumentError, ReferenceRejectsError, SplitKUnknownError or
/// UnsupportedFeatureError. Allocates nothing of the problem's size.
CallPlan plan_gemm(const Problem& problem, const GemmOptions& options);

}  // namespace mmaemu
