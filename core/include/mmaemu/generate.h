// Seeded operands, which are the same on every platform and in every release.
#pragma once

#include <cstdint>

#include "mmaemu/recipe.h"

namespace mmaemu {

/// Row-major values on a bell curve between -4 and 4, with a standard deviation of 1.15, rounded
/// to the format. Each stream of a seed is a separate sequence.
Matrix random_matrix(std::int64_t rows, std::int64_t columns, Format format, std::uint64_t seed,
                     std::uint32_t stream = 0);

/// Values that expose a kernel's bugs, for A [M, K] (stream 0) and B [N, K] (stream 1), rounded to
/// the format. For codes of up to 8 bits, take them in fp32 and quantise them by the recipe.
/// docs/identify.md describes them.
Matrix revealing_matrix(std::int64_t rows, std::int64_t columns, Format format, Recipe recipe,
                        std::uint64_t seed, std::uint32_t stream);

}  // namespace mmaemu
