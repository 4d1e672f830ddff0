#include "attention/reference.h"

#include "numerics/chain.h"

namespace mmaemu::detail {
namespace {

class ReferenceRow {
 public:
  ReferenceRow(const AttentionRows& rows, const RowPlace& place)
      : rows_(rows),
        problem_(rows.plan.problem()),
        place_(place),
        softmax_(rows.plan, rows.operands, place.kv_head),
        chain_(rows.plan.unit(), problem_.format, problem_.format, Format::fp32) {}

  void run(const Heartbeat& heartbeat) {
    const AttentionPlan& plan = rows_.plan;
    std::vector<float> parts;
    std::vector<float> lses;
    for (int split = 0; split < plan.splits(); ++split) {
      RunningSums sums;
      std::vector<float> accumulators(problem_.size);
      KeyRange keys = keys_of_split(plan, place_.index / plan.tile_rows(), split);
      while (keys.size() > 0) {
        const KeyRange block = last_block(keys, plan.key_block());
        add_block(split, block, sums, accumulators);
        heartbeat(2 * block.size() * problem_.size);
        keys.end = block.begin;
      }
      const auto [factor, lse] = softmax_.normalizing(sums);
      for (const float each : accumulators) parts.push_back(softmax_.multiply(each, factor));
      lses.push_back(lse);
    }
    rows_.finish(softmax_, place_.row(problem_), parts, lses);
  }

 private:
  [[nodiscard]] std::int64_t row_of(std::int64_t key) const {
    return place_.kv_head * problem_.keys + key;
  }

  float score_of(std::int64_t key) {
    if (!visible_keys(rows_.plan, place_.query(problem_)).has(key)) return hidden_score;
    const std::int64_t row = place_.row(problem_);
    chain_.start(0);
    for (std::int64_t i = 0; i < problem_.size; ++i)
      chain_.push(rows_.operands.q.code(row, i), rows_.operands.k.code(row_of(key), i));
    return float_of(chain_.finish());
  }

  void add_block(int split, const KeyRange& keys, RunningSums& sums,
                 std::vector<float>& accumulators) {
    std::vector<float> scores(round_up(keys.size(), 8), hidden_score);
    for (std::int64_t i = 0; i < keys.size(); ++i) scores[i] = score_of(keys.begin + i);
    rows_.add_mask(softmax_, place_.row(problem_), keys, scores.data());
    const Rescaling rescaling = softmax_.open_block(sums, std::ranges::max(scores));

    std::vector<float> weights;
    std::vector<std::uint32_t> codes;
    for (const float score : scores) {
      weights.push_back(softmax_.weight(score, rescaling));
      codes.push_back(weight_code(weights.back(), problem_.format));
    }
    softmax_.add_weights(sums, rescaling, weights);

    for (std::int64_t column = 0; column < problem_.size; ++column) {
      const float before = softmax_.multiply(accumulators[column], rescaling.factor);
      chain_.start(has_two_levels(rows_.plan) ? 0 : bits_of(before));
      for (std::int64_t i = 0; i < keys.size(); ++i)
        chain_.push(codes[i], rows_.operands.v.code(row_of(keys.begin + i), column));
      const float result = float_of(chain_.finish());
      accumulators[column] = has_two_levels(rows_.plan) ? softmax_.add(before, result) : result;
    }
    if (rows_.observe)
      rows_.observe({split, keys, scores, weights, sums, rescaling.factor, accumulators});
  }

  const AttentionRows& rows_;
  const AttentionProblem& problem_;
  RowPlace place_;
  Softmax softmax_;
  Chain chain_;
};

}  // namespace

void run_reference_row(const AttentionRows& rows, const RowPlace& place,
                       const Heartbeat& heartbeat) {
  ReferenceRow(rows, place).run(heartbeat);
}

}  // namespace mmaemu::detail
