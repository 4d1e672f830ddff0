#pragma once

#include "mmaemu/explain.h"

namespace mmaemu::detail {

/// Completes what plan_call() found with the CPU's backend, or with its refusal. An
/// InvalidArgumentError is thrown, whether it is planning's or the backend's.
Explanation with_backend(Explanation planned, const std::string& backend);

}  // namespace mmaemu::detail
