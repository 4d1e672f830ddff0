// Which plans each tuned kernel takes. Both functions say what it lacks for one, if anything.
#pragma once

#include <optional>
#include <string>

#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// The kernel in floats, for FP8 on units of up to 13 bits.
std::optional<std::string> fp8_kernel_lacks(const Plan& plan);

/// The kernel in doubles. It takes all that the other does, at about half the speed.
std::optional<std::string> wide_kernel_lacks(const Plan& plan);

}  // namespace mmaemu::detail
