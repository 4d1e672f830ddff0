// Common bugs, found by how they would change the nearest configuration's outputs.
#pragma once

#include "identify/bound.h"

namespace mmaemu::detail {

/// In words. A product that is missing or doubled is found even where it hides within `unit`'s
/// bound.
std::vector<std::string> find_faults(Subject& subject, Profiler& profiler, const Fit& nearest,
                                     const Unit& unit, bool has_outliers);

}  // namespace mmaemu::detail
