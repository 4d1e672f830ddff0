// Attention on this machine, in one call.
#pragma once

#include "mmaemu/attention.h"
#include "mmaemu/scaled_mm.h"

namespace mmaemu {

struct AttentionResult {
  Matrix output;  ///< row-major, as Q is
  Matrix lse;     ///< [rows, 1], in fp32
  PlannedAttention call;
  RunReport run;  ///< its warnings are further to the plan's
};

/// Plans and runs it. The options get the variables that with_environment() applies.
AttentionResult attention(const AttentionProblem& problem, const AttentionOperands& operands,
                          const AttentionOptions& options = {}, const Execution& execution = {});

}  // namespace mmaemu
