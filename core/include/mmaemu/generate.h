// Seeded operands, which are the same on every platform and in every release.
#pragma once

#include <cstdint>

#include "mmaemu/matrix.h"

namespace mmaemu {

/// Row-major values on a bell curve between -4 and 4, with a standard deviation of 1.15, rounded
/// to the format. Each stream of a seed is a separate sequence.
Matrix random_matrix(std::int64_t rows, std::int64_t columns, Format format, std::uint64_t seed,
                     std::uint32_t stream = 0);

}  // namespace mmaemu
