// From what gemm and explain have in common, as it was typed, to the library's options.
#pragma once

#include "cli/commands.h"
#include "request/stored.h"

namespace mmaemu::cli {

std::int64_t parse_workspace(const std::string& text);

/// Nothing for "auto", which leaves it to the scales.
std::optional<Recipe> stated_recipe(const Text& text);

/// With the environment applied, and without the operands' scales and the bias.
GemmOptions parse_options(const PlanArguments& arguments);

/// An operand that has only its scale or its row-wise scales, from a number or a file.
detail::StoredOperand read_scales(const char* option, const Text& text);

/// With those scales and the bias, for planning without operands.
GemmOptions with_plan_files(GemmOptions options, const PlanArguments& arguments);

/// In the formats that are stated, else the recipe's.
Problem problem_of(const Shape& shape, const PlanArguments& arguments, const GemmOptions& options);

}  // namespace mmaemu::cli
