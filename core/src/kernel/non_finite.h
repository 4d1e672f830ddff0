// NaN and Inf for the FP8 kernel, which packs them as finite numbers.
//
// FP8 sums cannot overflow, so an output is NaN or Inf exactly if one of its products is, whatever
// the split, and adding those products to the finite result in any order gives the right one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "mmaemu/matrix.h"

namespace mmaemu::detail {

/// For each of the `count` rows of `others` from `first`, adds to sums[i * stride] its products
/// with the elements of row `row` of `operand` that are NaN or Inf, in a range of K. Both matrices
/// are FP8.
void add_non_finite_products(const Matrix& operand, std::int64_t row, const Matrix& others,
                             std::int64_t first, int count, std::array<std::int64_t, 2> range,
                             float* sums, std::ptrdiff_t stride);

}  // namespace mmaemu::detail
