// From what gemm and explain have in common, as it was typed, to the library's options.
#pragma once

#include "cli/commands.h"
#include "mmaemu/plan.h"

namespace mmaemu::cli {

std::int64_t parse_workspace(const std::string& text);

/// With the environment applied.
GemmOptions parse_options(const PlanArguments& arguments);

/// In the formats that are stated, else e4m3.
Problem problem_of(const Shape& shape, const PlanArguments& arguments);

}  // namespace mmaemu::cli
