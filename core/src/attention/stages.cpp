#include "attention/stages.h"

#include <fmt/format.h>

#include <numbers>
#include <numeric>

#include "numerics/float_mode.h"
#include "support/interruption.h"
#include "support/random.h"

namespace mmaemu {
namespace detail {
namespace {

using Doubles = std::vector<double>;

/// e^x for x <= 0. Unlike the C library's, it has the same last bits everywhere.
double portable_exp(double x) {
  if (!(x > -750)) return 0;
  const double n = std::round(x * std::numbers::log2e);
  double sum = 1;
  for (int power = 14; power > 0; --power) sum = 1 + sum * (x - n * std::numbers::ln2) / power;
  return std::ldexp(sum, static_cast<int>(n));
}

void scale_all(Doubles& values, double factor) {
  for (double& value : values) value *= factor;
}

void add_scaled(Doubles& sums, double factor, const Doubles& terms) {
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
}

/// Attention in doubles, a key at a time.
class ExactRow {
 public:
  explicit ExactRow(std::int64_t size) : sums_(size) {}

  void add(double logit, const Doubles& value) {
    if (logit > maximum_) {
      const double factor = portable_exp(maximum_ - logit);
      scale_all(sums_, factor);
      total_ *= factor;
      maximum_ = logit;
    }
    const double weight = portable_exp(logit - maximum_);
    add_scaled(sums_, weight, value);
    total_ += weight;
  }

  [[nodiscard]] Doubles times(double factor) const {
    Doubles result = sums_;
    if (total_ > 0) scale_all(result, factor / total_);
    return result;
  }

 private:
  double maximum_ = hidden_score;
  double total_ = 0;
  Doubles sums_;
};

/// Reads rows of Q, K and V as doubles. The operands are numbered in that order.
class DecodedRows {
 public:
  DecodedRows(const AttentionOperands& operands, std::span<const Operand> converted)
      : operands_(operands), converted_(converted) {
    const FormatInfo& format = info(operands.q.format);
    for (std::uint32_t code = 0; code < 2 * format.sign_bit(); ++code)
      values_.push_back(static_cast<float>(decode(code, format.format)));
  }

  [[nodiscard]] const AttentionOperands& operands() const { return operands_; }
  [[nodiscard]] bool has_originals() const {
    return std::ranges::any_of(converted_, [](const Operand& each) { return !!each.original; });
  }

  void read(int operand, std::int64_t row, Doubles& to) const {
    const Matrix& codes = *std::array{&operands_.q, &operands_.k, &operands_.v}.at(operand);
    const int bytes = info(codes.format).bytes;
    to.resize(codes.columns);
    for (std::int64_t i = 0; i < codes.columns; ++i)
      to[i] =
          values_[load_code(codes.data, row * codes.row_stride + i * codes.column_stride, bytes)];
  }

  /// Before any rounding, in the unit of its codes.
  void read_original(int operand, std::int64_t row, Doubles& to) const {
    const Operand& own = converted_[operand];
    if (!own.original) return read(operand, row, to);
    to.resize(own.codes.columns);
    for (std::int64_t i = 0; i < own.codes.columns; ++i)
      to[i] = own.original->value(row, i) / own.scale.value_or(1);
  }

 private:
  const AttentionOperands& operands_;
  std::span<const Operand> converted_;
  std::vector<float> values_;  ///< of each code
};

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
        scale_(double{plan.scale()} * descale_of(reader.operands().q_descale, kv_head_) *
               descale_of(reader.operands().k_descale, kv_head_)),
        exact_(weighed, ExactRow(problem_.size)),
        splits_(plan.splits(), {.stages = {3, Doubles(problem_.size)}}) {
    reader.read(0, row, query_);
    if (reader.has_originals()) reader.read_original(0, row, original_query_);
  }

  /// `after_block` gets the block, and the exact sums of its split's rounded products.
  std::array<Doubles, stage_count> run(
      const std::function<void(const BlockState&, const Doubles&)>& after_block = {}) {
    std::vector<std::uint16_t> out(problem_.size);
    const auto observe = [&](const BlockState& block) {
      add_block(block);
      if (after_block) after_block(block, splits_[block.split].at(rounded));
    };
    run_rows({plan_, reader_.operands(), row_, 1, reinterpret_cast<std::byte*>(out.data()), &lse_,
              observe},
             {});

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
    const auto logit_of = [&](const Doubles& query) {
      return scale_ * std::inner_product(query.begin(), query.end(), key_.begin(), 0.0);
    };
    for (std::int64_t i = 0; i < block.keys.size(); ++i) {
      if (block.scores[i] == hidden_score) continue;
      const std::int64_t row = kv_head_ * problem_.keys + block.keys.begin + i;
      if (reader_.has_originals()) {
        reader_.read_original(1, row, key_);
        reader_.read_original(2, row, value_);
        exact_[of_values].add(logit_of(original_query_), value_);
      }
      reader_.read(1, row, key_);
      reader_.read(2, row, value_);
      exact_[of_codes].add(logit_of(query_), value_);
      exact_[scored].add(scale_ * block.scores[i], value_);
      add_scaled(split.at(weighed), block.weights[i], value_);
      add_scaled(split.at(rounded),
                 decode(weight_code(block.weights[i], problem_.format), problem_.format), value_);
    }
  }

  /// With the kernel's own factors.
  Doubles merged(Stage stage) {
    std::vector<float> shares;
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

AttentionErrors errors_of(const AttentionPlan& plan, const AttentionOperands& operands,
                          std::span<const Operand> converted) {
  const DefaultFloatMode float_mode;
  const AttentionProblem& problem = plan.problem();
  const DecodedRows reader(operands, converted);
  const std::int64_t samples =
      std::min(problem.rows(),
               std::clamp<std::int64_t>((1 << 23) / (problem.keys * problem.size + 1), 1, 32));
  std::array<RelativeError, stage_count> errors;
  Random random(0);
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    // One row from each of equal parts.
    const std::int64_t first = sample * problem.rows() / samples;
    const std::int64_t count = (sample + 1) * problem.rows() / samples - first;
    const std::int64_t row = first + static_cast<std::int64_t>(random.next() >> 1) % count;
    const std::array<Doubles, stage_count> stages = RowFollower(plan, reader, row).run();
    for (std::int64_t i = 0; i < problem.size; ++i) {
      const double exact = stages[of_values][i];
      errors[0].add(stages[written][i] - exact, exact);
      for (int stage = 1; stage < stage_count; ++stage)
        errors[stage].add(stages[stage][i] - stages[stage - 1][i], exact);
    }
  }
  return {static_cast<int>(samples), errors[of_codes].value(), errors[scored].value(),
          errors[weighed].value(),   errors[rounded].value(),  errors[accumulated].value(),
          errors[written].value(),   errors[0].value()};
}

}  // namespace detail

AttentionErrors attention_errors(const AttentionPlan& plan, const AttentionOperands& operands,
                                 std::span<const Operand> converted) {
  detail::check_operands(plan, operands);
  const std::array rows{operands.q.rows, operands.k.rows, operands.v.rows};
  const auto fits = [&](const Operand& each, std::int64_t count) {
    return !each.original ||
           (each.original->rows() == count && each.original->columns() == operands.q.columns);
  };
  if (!converted.empty() && !std::ranges::equal(converted, rows, fits))
    throw InvalidArgumentError("the converted operands are not Q, K and V");
  return detail::errors_of(plan, operands, converted);
}

AttentionTrace trace_attention(const AttentionPlan& plan, const AttentionOperands& operands,
                               std::int64_t row, std::int64_t column) {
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
  const detail::DecodedRows reader(operands, {});
  detail::RowFollower follower(plan, reader, row);
  const auto stages =
      follower.run([&](const detail::BlockState& block, const detail::Doubles& exact) {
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
