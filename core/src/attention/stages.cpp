// Following a row of attention through each stage that rounds, beside sums in doubles.
#include <fmt/format.h>

#include "attention/exact_row.h"
#include "attention/rows.h"
#include "mmaemu/attention_analysis.h"
#include "numerics/float_mode.h"
#include "support/interruption.h"

namespace mmaemu {
namespace detail {
namespace {

/// A row's output after each stage.
enum Stage { of_values, of_codes, scored, weighed, rounded, accumulated, written, stage_count };

class RowFollower {
 public:
  RowFollower(const AttentionPlan& plan, const DecodedRows& reader, std::int64_t row)
      : plan_(plan),
        problem_(plan.problem()),
        reader_(reader),
        row_(row),
        kv_head_(RowPlace::of(problem_, row).kv_head),
        softmax_(plan, reader.operands(), kv_head_),
        scale_(reader.scale_of(plan, kv_head_)),
        exact_(weighed, ExactRow(problem_.size)),
        splits_(plan.splits(), {.stages = {3, Doubles(problem_.size)}}) {
    reader.read(Qkv::q, row, query_);
    if (reader.has_originals()) reader.read_original(Qkv::q, row, original_query_);
  }

  /// `after_block` gets the block, and the exact sums of its split's rounded products.
  std::array<Doubles, stage_count> run(
      const std::string& backend,
      const std::function<void(const BlockState&, const Doubles&)>& after_block = {}) {
    std::vector<std::uint16_t> out(problem_.size);
    const auto observe = [&](const BlockState& block) {
      add_block(block);
      if (after_block) after_block(block, splits_[block.split].at(rounded));
    };
    run_rows({plan_, reader_.operands(), row_, 1, reinterpret_cast<std::byte*>(out.data()), &lse_,
              observe},
             {backend});

    std::array<Doubles, stage_count> stages;
    for (const Stage stage : {of_values, of_codes, scored}) {
      stages[stage] = exact_[reader_.has_originals() ? stage : std::max(stage, of_codes)].times(
          descale_of(reader_.operands().v_descale, kv_head_));
    }
    for (const Stage stage : {weighed, rounded, accumulated}) stages[stage] = merged(stage);
    for (const std::uint16_t code : out)
      stages[written].push_back(decode(code, problem_.out_format()));
    return stages;
  }

  [[nodiscard]] float lse() const { return lse_; }

 private:
  struct SplitSums {
    RunningSums sums;
    std::vector<Doubles> stages;

    Doubles& at(Stage stage) { return stages[stage - weighed]; }
  };

  void add_block(const BlockState& block) {
    InterruptionScope::check();
    SplitSums& split = splits_[block.split];
    split.sums = block.sums;
    split.at(accumulated).assign(block.accumulators.begin(), block.accumulators.end());
    for (const Stage stage : {weighed, rounded}) scale_all(split.at(stage), block.rescale);
    for (std::int64_t i = 0; i < block.keys.size(); ++i) {
      if (block.scores[i] == hidden_score) continue;
      const std::int64_t row = kv_head_ * problem_.keys + block.keys.begin + i;
      if (reader_.has_originals()) {
        reader_.read_original(Qkv::k, row, key_);
        reader_.read_original(Qkv::v, row, value_);
        exact_[of_values].add(scale_ * dot_of(original_query_, key_), value_);
      }
      reader_.read(Qkv::k, row, key_);
      reader_.read(Qkv::v, row, value_);
      exact_[of_codes].add(scale_ * dot_of(query_, key_), value_);
      exact_[scored].add(scale_ * block.scores[i], value_);
      add_scaled(split.at(weighed), block.weights[i], value_);
      add_scaled(split.at(rounded),
                 decode(weight_code(block.weights[i], problem_.format), problem_.format), value_);
    }
  }

  /// With the kernel's own factors.
  Doubles merged(Stage stage) {
    std::vector<float> shares;
    shares.reserve(splits_.size());
    for (const SplitSums& split : splits_) shares.push_back(softmax_.normalizing(split.sums).lse);
    if (shares.size() > 1) softmax_.share_splits(shares);
    Doubles sums(problem_.size);
    for (std::size_t i = 0; i < splits_.size(); ++i) {
      const double factor = softmax_.normalizing(splits_[i].sums).factor;
      add_scaled(sums, shares.size() > 1 ? factor * shares[i] : factor, splits_[i].at(stage));
    }
    return sums;
  }

  const AttentionPlan& plan_;
  const AttentionProblem& problem_;
  const DecodedRows& reader_;
  std::int64_t row_;
  std::int64_t kv_head_;
  Softmax softmax_;
  double scale_;
  std::vector<ExactRow> exact_;  ///< for the stages before `weighed`
  std::vector<SplitSums> splits_;
  Doubles query_;
  Doubles original_query_;
  Doubles key_;
  Doubles value_;
  float lse_ = 0;
};

}  // namespace
}  // namespace detail

AttentionErrors attention_errors(const AttentionPlan& plan, const AttentionOperands& operands,
                                 std::span<const Operand> converted, const std::string& backend) {
  using enum detail::Stage;
  detail::check_operands(plan, operands);
  const std::array lengths{operands.q.rows, operands.k.rows, operands.v.rows};
  const auto fits = [&](const Operand& each, std::int64_t count) {
    return !each.original ||
           (each.original->rows() == count && each.original->columns() == operands.q.columns);
  };
  if (!converted.empty() && !std::ranges::equal(converted, lengths, fits))
    throw InvalidArgumentError("the converted operands are not Q, K and V");

  const detail::DefaultFloatMode float_mode;
  const detail::DecodedRows reader(operands, converted);
  const std::vector<std::int64_t> rows = detail::sampled_rows(plan.problem(), 32);
  std::array<detail::RelativeError, stage_count> errors;
  detail::RelativeError total;
  for (const std::int64_t row : rows) {
    const auto stages = detail::RowFollower(plan, reader, row).run(backend);
    for (std::int64_t i = 0; i < plan.problem().size; ++i) {
      const double exact = stages[of_values][i];
      total.add(stages[written][i] - exact, exact);
      for (int stage = of_codes; stage < stage_count; ++stage)
        errors[stage].add(stages[stage][i] - stages[stage - 1][i], exact);
    }
  }
  return {static_cast<int>(rows.size()), errors[of_codes].value(),
          errors[scored].value(),        errors[weighed].value(),
          errors[rounded].value(),       errors[accumulated].value(),
          errors[written].value(),       total.value()};
}

AttentionTrace trace_attention(const AttentionPlan& plan, const AttentionOperands& operands,
                               std::int64_t row, std::int64_t column, const std::string& backend) {
  const AttentionProblem& problem = plan.problem();
  if (row < 0 || row >= problem.rows() || column < 0 || column >= problem.size) {
    throw InvalidArgumentError(fmt::format("the output is [{}, {}], and has no [{}, {}]",
                                           problem.rows(), problem.size, row, column));
  }
  if (problem.keys / plan.key_block() > max_traced_blocks)
    throw InvalidArgumentError(fmt::format("a trace takes at most {} blocks", max_traced_blocks));
  detail::check_operands(plan, operands);

  const detail::DefaultFloatMode float_mode;
  AttentionTrace trace{};
  const detail::DecodedRows reader(operands);
  detail::RowFollower follower(plan, reader, row);
  const auto stages =
      follower.run(backend, [&](const detail::BlockState& block, const detail::Doubles& exact) {
        detail::RelativeError error;
        for (std::size_t i = 0; i < exact.size(); ++i)
          error.add(block.accumulators[i] - exact[i], exact[i]);
        trace.blocks.push_back({block.split, block.keys.begin, block.keys.size(),
                                block.sums.maximum, block.rescale, block.sums.total(),
                                block.accumulators[column], exact[column], error.value()});
      });
  trace.lse = follower.lse();
  trace.value = stages[detail::written][column];
  trace.exact = stages[detail::of_codes][column];
  return trace;
}

}  // namespace mmaemu
