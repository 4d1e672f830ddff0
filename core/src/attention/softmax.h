// The scalar arithmetic of one row of attention, as each build has it. docs/attention.md gives the
// same steps. All needs DefaultFloatMode.
#pragma once

#include <array>
#include <limits>
#include <span>

#include "attention/builds.h"
#include "kernel/micro_kernel.h"
#include "numerics/special_functions.h"

namespace mmaemu::detail {

inline constexpr float hidden_score = -std::numeric_limits<float>::infinity();

/// What a row keeps from block to block, beside its accumulators.
struct RunningSums {
  float maximum = hidden_score;
  std::array<float, 4> lanes{};  ///< of weights: each thread of four has its own

  [[nodiscard]] float total() const { return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]); }
};

/// What a block's largest score makes of a row.
struct Rescaling {
  float factor;  ///< for all that came before
  float bias;    ///< of the block's exponents
};

/// The end of one split of a row.
struct Normalizing {
  float factor;  ///< for the accumulators
  float lse;
};

/// For the rows of one head of K and V.
class Softmax {
 public:
  Softmax(const AttentionPlan& plan, const AttentionOperands& operands, std::int64_t kv_head);

  [[nodiscard]] float flush(float x) const { return build_.has_fast_math ? flushed(x) : x; }
  [[nodiscard]] float multiply(float x, float y) const { return flush(flush(x) * flush(y)); }
  [[nodiscard]] float add(float x, float y) const { return flush(flush(x) + flush(y)); }
  [[nodiscard]] float multiply_add(float x, float y, float z) const {
    return flush(fused(flush(x), flush(y), flush(z)));
  }

  void multiply_all(std::span<float> values, float factor) const {
    for (float& value : values) value = multiply(value, factor);
  }

  /// The unscaled score that has this mask added.
  [[nodiscard]] float masked(float score, float mask) const;
  Rescaling open_block(RunningSums& sums, float largest_score) const;
  [[nodiscard]] float weight(float score, const Rescaling& rescaling) const;
  /// For a kernel's weight().
  [[nodiscard]] Weighing weighing(const Rescaling& rescaling) const;
  /// The weights are in the order of their keys, and zeros fill them up to a multiple of 8.
  void add_weights(RunningSums& sums, const Rescaling& rescaling,
                   std::span<const float> weights) const;
  [[nodiscard]] Normalizing normalizing(const RunningSums& sums) const;
  /// Turns the log-sum-exp of each of several splits into its share, and returns that of all.
  float share_splits(std::span<float> lses) const;

 private:
  [[nodiscard]] float empty_lse() const;
  [[nodiscard]] float power_of_two(float x) const;
  [[nodiscard]] float exponential(float x) const;

  const AttentionPlan& plan_;
  const Build& build_;
  bool is_fp8_;
  float log2_scale_;
  float v_descale_;
  EpilogueConstants cast_;
};

/// To nearest even. FP8 saturates.
inline std::uint32_t weight_code(float weight, Format format) {
  return encode(weight, format, is_fp8(format) ? Overflow::saturate : Overflow::to_infinity);
}

/// One of an operand's descales.
inline float descale_of(const std::vector<float>& descales, std::int64_t kv_head) {
  return descales.empty() ? 1 : descales[kv_head % std::ssize(descales)];
}

}  // namespace mmaemu::detail
