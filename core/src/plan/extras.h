// The rules for a GEMM's extra inputs: which recipe they select, and what shapes it gives them.
#pragma once

#include "mmaemu/plan.h"

namespace mmaemu::detail {

inline bool is_rowwise(Recipe recipe) {
  return recipe == Recipe::rowwise || recipe == Recipe::rowwise_swapped;
}

/// The recipe that block scales select by their type, if they have one, and their number. It is
/// mxf4 in place of mx, until recipe_for_formats() has seen the operands.
Recipe recipe_of_block_scales(std::optional<Format> format, std::int64_t blocks, std::int64_t k);

/// A GPU runs FP4 x FP4 as mxf4, and other formats with the same scales as mx.
inline Recipe recipe_for_formats(Recipe recipe, Format a, Format b) {
  return recipe == Recipe::mxf4 && (a != Format::e2m1 || b != Format::e2m1) ? Recipe::mx : recipe;
}

/// The recipe that is stated, where the scales would select `selected`. mxf4 has both sizes of
/// block.
inline Recipe recipe_given(Recipe stated, Recipe selected) {
  const bool is_by_16 = info(selected).block == info(Recipe::mxf4_16).block;
  return stated == Recipe::mxf4 && is_by_16 ? Recipe::mxf4_16 : stated;
}

/// What two operands' own recipes select: B's, unless it has no blocks and A's has. Nothing for
/// those that planning finds from the scales, since rowwise then takes the platform's order.
std::optional<Recipe> recipe_of_pair(Recipe of_a, Recipe of_b);

/// Throws InvalidArgumentError for options that contradict each other.
Inputs choose_inputs(const Problem& problem, const GemmOptions& options);

/// These throw InvalidArgumentError, which says what would be valid. Absent inputs pass.
void check_block_scales(std::string_view operand, const std::optional<Matrix>& scales,
                        Recipe recipe, std::int64_t lines, std::int64_t k);
void check_shapes(const Problem& problem, Recipe recipe, const Extras& extras);

/// The problem that a [M, K] and b [K, N] pose, where either may be compressed. K is A's.
Problem problem_of(const Matrix& a, const Matrix& b, const Extras& extras);

}  // namespace mmaemu::detail
