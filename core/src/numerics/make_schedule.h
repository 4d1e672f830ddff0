#pragma once

#include <array>

#include "mmaemu/format.h"
#include "mmaemu/schedule.h"

namespace mmaemu::detail {

/// Throws InvalidArgumentError unless 1 <= S <= max_splits, with a scheme if S > 1.
void check_splitk(std::int64_t count, Scheme scheme);

Scheme parse_scheme(std::string_view text);

int tile_width(Format input, Scheme scheme);

/// Turns a scheme into data. Nothing after this knows a scheme's name.
Schedule make_schedule(std::int64_t k, Format input, const SplitK& split, int chunk);

/// A split's elements are this many runs of consecutive k.
std::int64_t count_k_ranges(const Schedule& schedule, const Split& split);
/// One of them: its first k, and the k after its last.
std::array<std::int64_t, 2> k_range(const Schedule& schedule, const Split& split,
                                    std::int64_t index);

}  // namespace mmaemu::detail
