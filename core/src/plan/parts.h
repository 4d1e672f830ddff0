// Plans that are made from a plan. Nothing here decides anything again.
#pragma once

#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// Throws what Plan::part() does.
void check_part(const Plan& whole, std::int64_t m, std::int64_t n);

/// For a call that has the data of `whole`, or of a part. Only the values of its scales, and
/// whether it wants raw accumulators, are the call's own. Throws InvalidArgumentError if its
/// operands or its output are of another product.
Plan part_for_call(const Plan& whole, const Problem& problem, GemmOptions options);

/// What the plan would be if K were split so.
Plan with_split(const Plan& plan, const SplitK& split, Format output);

}  // namespace mmaemu::detail
