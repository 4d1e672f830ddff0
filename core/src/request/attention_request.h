// From a user's Q, K and V to a call of attention.
#pragma once

#include "mmaemu/attention_analysis.h"
#include "request/request.h"

namespace mmaemu::detail {

/// Q, K and V. Each is [..., heads, length, size], or [length, size].
using AttentionTensors = std::array<StoredOperand, 3>;

/// What their shapes and types come to. No element is read.
struct AttentionOutline {
  AttentionProblem problem;
  AttentionOptions options;
  std::vector<std::int64_t> shape;  ///< of Q, and of the output

  AttentionOutline(const Request& request, const AttentionTensors& tensors);

  [[nodiscard]] std::vector<std::int64_t> lse_shape() const {
    return {shape.begin(), shape.end() - 1};
  }
};

struct AttentionExplanation {
  PlannedAttention planned;  ///< with the backend's warnings too
  std::vector<ContextRange> contexts;
  std::string backend;

  AttentionExplanation(const AttentionOutline& outline, const std::string& asked);
};

/// The operands as codes, with their descales.
struct AttentionInputs {
  std::vector<Input> inputs;
  AttentionOperands operands;

  AttentionInputs(const Request& request, const AttentionTensors& tensors,
                  const AttentionProblem& problem);

  [[nodiscard]] AttentionErrors errors(const AttentionPlan& plan) const;
};

/// An output that is to be identified, as its codes.
Matrix attention_output(const Tensor& out, const AttentionOutline& outline);

/// "L,R"
KeyWindow parse_window(std::string_view text);

}  // namespace mmaemu::detail
