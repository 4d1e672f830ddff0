#include "attention/softmax.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "numerics/halving.h"

namespace mmaemu::detail {

Softmax::Softmax(const AttentionPlan& plan, const AttentionOperands& operands, std::int64_t kv_head)
    : plan_(plan),
      build_(build_of(plan.kernel())),
      is_fp8_(is_fp8(plan.problem().format)),
      log2_scale_(multiply(static_cast<float>(plan.scale() * std::numbers::log2e),
                           multiply(descale_of(operands.q_descale, kv_head),
                                    descale_of(operands.k_descale, kv_head)))),
      v_descale_(descale_of(operands.v_descale, kv_head)),
      cast_(constants_of({.format = plan.problem().format})) {}

float Softmax::power_of_two(float x) const { return build_.has_fast_math ? ex2(x) : cuda_exp2f(x); }

float Softmax::exponential(float x) const {
  return build_.has_fast_math ? ex2(multiply(x, log2_e)) : cuda_expf(x);
}

float Softmax::empty_lse() const {
  // With no keys at all, FlashAttention-3 launches no kernel, and fills in what the second gives.
  return build_.is_third && plan_.problem().keys > 0 ? hidden_score : -hidden_score;
}

float Softmax::masked(float score, float mask) const {
  if (score == hidden_score || mask == hidden_score) return hidden_score;
  // A type's lowest value is a usual mask, and must stay finite when it is scaled.
  return std::max(score + mask / plan_.scale(), -0x1p126F / std::max(1.0F, log2_scale_));
}

Rescaling Softmax::open_block(RunningSums& sums, float largest_score) const {
  const float before = sums.maximum;
  sums.maximum = std::max(before, flush(largest_score));
  if (sums.maximum == hidden_score) return {0, 0};
  // In FP8 the weights reach 2^8, to use more of its range.
  return {
      power_of_two(multiply(add(before, -sums.maximum), log2_scale_)),
      is_fp8_ ? multiply_add(sums.maximum, log2_scale_, -8) : multiply(sums.maximum, log2_scale_)};
}

float Softmax::weight(float score, const Rescaling& rescaling) const {
  return power_of_two(build_.has_fast_math ? multiply_add(score, log2_scale_, -rescaling.bias)
                                           : score * log2_scale_ - rescaling.bias);
}

Weighing Softmax::weighing(const Rescaling& rescaling) const {
  return {log2_scale_, rescaling.bias, build_.has_fast_math, cast_};
}

void Softmax::add_weights(RunningSums& sums, const Rescaling& rescaling,
                          std::span<const float> weights) const {
  // No weight is negative, or subnormal under fast math, so a plain sum has nothing to flush.
  std::array<float, 4> lanes{};
  for (std::size_t lane = 0; lane < 4; ++lane) {
    lanes[lane] =
        multiply_add(sums.lanes[lane], rescaling.factor, weights[2 * lane]) + weights[2 * lane + 1];
  }
  for (std::size_t key = 8; key < weights.size(); key += 8) {
    for (std::size_t lane = 0; lane < 4; ++lane)
      lanes[lane] = lanes[lane] + weights[key + 2 * lane] + weights[key + 2 * lane + 1];
  }
  sums.lanes = lanes;
}

Normalizing Softmax::normalizing(const RunningSums& sums) const {
  const float total = sums.total();
  if (total == 0) return {0, plan_.splits() > 1 ? hidden_score : empty_lse()};
  if (!std::isfinite(total)) return {gpu_nan, gpu_nan};
  const float scale = build_.is_third ? multiply(log2_scale_, ln_2) : plan_.scale();
  return {multiply(build_.has_fast_math ? rcp(total) : 1 / total, v_descale_),
          multiply_add(sums.maximum, scale, multiply(lg2(is_fp8_ ? total / 256 : total), ln_2))};
}

float Softmax::share_splits(std::span<float> lses) const {
  const float largest = std::ranges::max(lses);
  if (largest == hidden_score) {
    std::ranges::fill(lses, 0);
    return empty_lse();
  }
  // The threads that share a row each sum some splits, and then halve their number.
  const int size = rounded_head_size(build_, plan_.problem().size);
  const std::size_t threads = build_.is_third ? (size <= 64 ? 16 : 32)
                                              : (size % 128 == 0  ? 32
                                                 : size % 64 == 0 ? 16
                                                                  : 8);
  std::array<float, 32> sums{};
  for (std::size_t split = 0; split < lses.size(); ++split)
    sums[split % threads] += exponential(add(lses[split], -largest));
  const float total = halve(std::span(sums).first(threads));

  const float whole =
      build_.has_fast_math ? multiply_add(lg2(total), ln_2, largest) : cuda_logf(total) + largest;
  for (float& lse : lses) {
    lse = build_.is_third ? multiply(exponential(add(lse, -largest)), rcp(total))
                          : exponential(add(lse, -whole));
  }
  return whole;
}

}  // namespace mmaemu::detail
