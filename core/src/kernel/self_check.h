// The gate that each SIMD target passes before its first use in a process. A target can be built on
// a machine that cannot run it, so no test suite need ever have seen it.
#pragma once

#include <optional>
#include <string>

#include "kernel/micro_kernel.h"

namespace mmaemu::detail {

/// The first place at which a kernel's bits are not the reference's, if there is one.
std::optional<std::string> self_check(const Kernels& kernels);

}  // namespace mmaemu::detail
