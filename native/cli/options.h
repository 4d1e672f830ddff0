// From what gemm and explain have in common, as it was typed, to the library's options.
#pragma once

#include "cli/commands.h"
#include "mmaemu/operand.h"
#include "mmaemu/plan.h"

namespace mmaemu::cli {

std::int64_t parse_workspace(const std::string& text);

/// Nothing for "auto", which leaves it to the scales.
std::optional<Recipe> stated_recipe(const Text& text);

std::optional<Tf32Rounding> stated_rounding(const Text& text);

/// With the environment applied, and without the scales and the bias.
GemmOptions parse_options(const PlanArguments& arguments);

/// In the formats that are stated, else the recipe's.
Problem problem_of(const Shape& shape, const PlanArguments& arguments, const GemmOptions& options);

}  // namespace mmaemu::cli
