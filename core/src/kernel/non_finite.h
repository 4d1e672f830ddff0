// NaN and Inf for the tuned kernel, which packs them as finite numbers.
//
// FP8 sums cannot overflow, so an output is NaN or Inf exactly if one of its products is, whatever
// the split, and adding those products to the finite result in any order gives the right one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "mmaemu/matrix.h"

namespace mmaemu::detail {

/// For each of the `count` rows of `others` from `first`, adds to sums[i * stride] its products
/// with the elements of row `row` of `operand` that are NaN or Inf. Both matrices are FP8.
void add_non_finite_products(const Matrix& operand, std::int64_t row, const Matrix& others,
                             std::int64_t first, int count, float* sums, std::ptrdiff_t stride);

}  // namespace mmaemu::detail
