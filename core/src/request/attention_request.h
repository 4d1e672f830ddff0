// From a user's Q, K and V to a call of attention.
#pragma once

#include "mmaemu/attention_analysis.h"
#include "request/request.h"

namespace mmaemu::detail {

/// Q, K and V. Each is [..., heads, length, size] or as the request's layout says, or [length,
/// size].
using AttentionTensors = std::array<StoredOperand, 3>;

/// What their shapes and types come to. None of their elements is read.
struct AttentionOutline {
  AttentionProblem problem;
  AttentionOptions options;
  std::vector<std::int64_t> shape;             ///< of Q, and of the output
  bool has_tokens_first;                       ///< they are [..., length, heads, size]
  std::array<std::vector<float>, 3> descales;  ///< before any quantising
  double bytes = 0;  ///< about what the operands take, with their conversions and the output

  AttentionOutline(const Request& request, const AttentionTensors& tensors);

  /// It ends in [heads, length] in either layout.
  [[nodiscard]] std::vector<std::int64_t> lse_shape() const;
  /// What run_attention() wrote, in the layout of Q.
  [[nodiscard]] Matrix laid_out(const Matrix& output) const;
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
                  const AttentionOutline& outline);

  [[nodiscard]] AttentionErrors errors(const AttentionPlan& plan, const std::string& backend) const;
};

struct AttentionSearchRecord {
  AttentionIdentification result;
  AttentionOptions options;
  AttentionProblem problem;
  std::int64_t rounded;  ///< values of the output that its format could not hold
};

/// `out` is laid out as Q is.
AttentionSearchRecord search_attention(const AttentionOutline& outline, const Tensor& out,
                                       const AttentionOperands& operands,
                                       const RunOptions& running);

/// "L,R"
KeyWindow parse_window(std::string_view text);

}  // namespace mmaemu::detail
