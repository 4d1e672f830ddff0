// Whether an output of attention that no build gives is right.
#pragma once

#include "mmaemu/attention_analysis.h"

namespace mmaemu::detail {

/// Sets the verdict, and what it rests on. `own` is the output of `plan`, the nearest
/// configuration. Needs DefaultFloatMode.
void judge_attention(const AttentionPlan& plan, const AttentionOperands& operands,
                     const Matrix& own, const Matrix& out, AttentionIdentification& result);

}  // namespace mmaemu::detail
