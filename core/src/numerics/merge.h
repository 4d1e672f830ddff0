// The order in which the partial sums of K's splits are added, for one output or a tile of them.
#pragma once

#include "mmaemu/schedule.h"

namespace mmaemu::detail {

/// Three places, each for the sums of the same outputs.
struct MergeSpace {
  float* total;   ///< gets the result
  float* addend;  ///< used if there are several addends
  float* paired;  ///< used if an addend is two splits
};

/// sum(split, place) puts a split's partial sums in a place, add(place, other) adds to them, and
/// round(place, format) rounds them to 16 bits. added(place) is told of each addend, once the total
/// has it.
template <class Sum, class Add, class Round, class Added>
void merge_splits(const Schedule& schedule, const MergeSpace& space, Sum sum, Add add, Round round,
                  Added added) {
  float* addend = space.total;
  for (const auto& [split, paired] : schedule.order) {
    sum(split, addend);
    if (paired) {
      sum(*paired, space.paired);
      add(addend, space.paired);
    }
    if (schedule.addend_format != Format::fp32) round(addend, schedule.addend_format);
    if (addend != space.total) add(space.total, addend);
    if (schedule.total_format != Format::fp32) round(space.total, schedule.total_format);
    added(addend);
    addend = space.addend;
  }
}

}  // namespace mmaemu::detail
