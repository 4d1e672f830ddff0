#pragma once

#include "attention/rows.h"
#include "mmaemu/attend.h"

namespace mmaemu::detail {

/// run_attention(), into new matrices that fit in memory.
AttentionResult run_planned(const PlannedAttention& planned, const AttentionOperands& operands,
                            const RunOptions& running);

/// Throws InvalidArgumentError unless the output and the log-sum-exp fit in memory.
void check_attention_fits(const AttentionProblem& problem);

}  // namespace mmaemu::detail
