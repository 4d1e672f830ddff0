// Planning one call, once.
#pragma once

#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// What planning finds, without a backend. Any error after the call's target is known is the
/// result's `refusal`; before that, it is thrown. Hints take time, so they must be asked for.
Explanation plan_call(const Problem& problem, const GemmOptions& options, bool with_hints = false);

/// The plan, or else its refusal thrown.
const Plan& plan_in(const Explanation& explanation);

/// Needs DefaultFloatMode.
Epilogue choose_epilogue(const Problem& problem, const Inputs& inputs, const GemmOptions& options,
                         bool is_amd);

}  // namespace mmaemu::detail
