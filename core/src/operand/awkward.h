// Seeded inputs that reach the corners of the arithmetic, for the gates of tuned kernels.
#pragma once

#include "mmaemu/recipe.h"
#include "support/random.h"

namespace mmaemu::detail {

/// [rows, k]. Rows lie at the top of the format, at its bottom and between, where wide products
/// overflow or meet the floor. Row 2 turns to zeros, and row 1 can have two codes that are not
/// finite.
Matrix awkward_operand(Format format, std::int64_t rows, std::int64_t k, bool k_major,
                       Random& random, bool with_non_finite = true);

/// The recipe's scales, a bias and a starting accumulator.
Extras awkward_extras(Recipe recipe, std::int64_t m, std::int64_t n, std::int64_t k,
                      Random& random);

}  // namespace mmaemu::detail
