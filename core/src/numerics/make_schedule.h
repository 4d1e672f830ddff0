#pragma once

#include "mmaemu/schedule.h"

namespace mmaemu::detail {

/// Throws InvalidArgumentError unless 1 <= S <= max_splits, with a scheme if S > 1.
void check_splitk(std::int64_t count, Scheme scheme);

/// Turns a scheme into data. Nothing after this knows a scheme's name.
Schedule make_schedule(std::int64_t k, Format input, const SplitK& split, int chunk);

}  // namespace mmaemu::detail
