// Following a row of attention through each stage that rounds, beside sums in doubles.
#pragma once

#include <cmath>

#include "attention/rows.h"
#include "mmaemu/attention_analysis.h"

namespace mmaemu::detail {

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

/// attention_errors(), for operands that are checked.
AttentionErrors errors_of(const AttentionPlan& plan, const AttentionOperands& operands,
                          std::span<const Operand> converted = {});

}  // namespace mmaemu::detail
