#pragma once

#include <array>

#include "mmaemu/format.h"
#include "mmaemu/schedule.h"

namespace mmaemu::detail {

inline constexpr int slice_length = 32;

/// Only a sliced schedule has tiles of that length.
inline bool is_sliced(const Schedule& schedule) { return schedule.tile == slice_length; }

/// Throws InvalidArgumentError unless 1 <= S <= max_splits, with a scheme if S > 1.
void check_splitk(std::int64_t count, Scheme scheme);

Scheme parse_scheme(std::string_view text);

/// One split has no scheme, and nothing to merge.
inline SplitK normalized(const SplitK& split) {
  return split.count == 1 ? SplitK{.k_order = split.k_order} : split;
}

int tile_width(Format input, Scheme scheme);

/// Turns a split into data. Nothing after this knows the name of a scheme, a merge or an order.
Schedule make_schedule(std::int64_t k, Format input, const SplitK& split, int chunk, Format output,
                       Format accumulator);

/// A split's elements are this many runs of consecutive k.
std::int64_t count_k_ranges(const Schedule& schedule, const Split& split);
/// One of them: its first k, and the k after its last.
std::array<std::int64_t, 2> k_range(const Schedule& schedule, const Split& split,
                                    std::int64_t index);

}  // namespace mmaemu::detail
