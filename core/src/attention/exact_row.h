// Attention in doubles, for one row at a time.
#pragma once

#include <cmath>

#include "attention/softmax.h"
#include "mmaemu/operand.h"

namespace mmaemu::detail {

using Doubles = std::vector<double>;

void scale_all(Doubles& values, double factor);
void add_scaled(Doubles& sums, double factor, const Doubles& terms);
double dot_of(const Doubles& x, const Doubles& y);

/// The root mean square of some differences, over that of what they differ from.
class RelativeError {
 public:
  void add(double difference, double reference) {
    differences_ += difference * difference;
    references_ += reference * reference;
  }
  [[nodiscard]] double value() const {
    return differences_ == 0 ? 0 : std::sqrt(differences_ / references_);
  }

 private:
  double differences_ = 0;
  double references_ = 0;
};

/// It takes a key at a time, in any order.
class ExactRow {
 public:
  explicit ExactRow(std::int64_t size) : sums_(size) {}

  void add(double logit, const Doubles& value);
  /// The output so far, times a descale.
  [[nodiscard]] Doubles times(double factor) const;
  /// The length of the output's error if each weight were off by all of itself, at random.
  [[nodiscard]] double spread() const { return total_ > 0 ? std::sqrt(squares_) / total_ : 0; }

 private:
  double maximum_ = hidden_score;
  double total_ = 0;
  double squares_ = 0;
  Doubles sums_;
};

enum class Qkv { q, k, v };

/// Reads rows of the operands as doubles. It borrows its arguments.
class DecodedRows {
 public:
  /// `converted` is as attention_errors() takes it.
  explicit DecodedRows(const AttentionOperands& operands, std::span<const Operand> converted = {});

  [[nodiscard]] const AttentionOperands& operands() const { return operands_; }
  [[nodiscard]] bool has_originals() const { return has_originals_; }
  /// That of Q times K, with their descales.
  [[nodiscard]] double scale_of(const AttentionPlan& plan, std::int64_t kv_head) const;

  void read(Qkv operand, std::int64_t row, Doubles& to) const;
  /// Before any rounding, in the unit of its codes.
  void read_original(Qkv operand, std::int64_t row, Doubles& to) const;

 private:
  const AttentionOperands& operands_;
  std::span<const Operand> converted_;
  bool has_originals_;
  std::vector<float> values_;  ///< of each code
};

/// One from each of equal parts of the output: up to `most`, and about 2^23 elements of K in all.
std::vector<std::int64_t> sampled_rows(const AttentionProblem& problem, std::int64_t most);

}  // namespace mmaemu::detail
