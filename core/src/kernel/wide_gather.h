// The part of the wide kernel's packing that is the same for every SIMD target.
#pragma once

#include <bitset>

#include "kernel/micro_kernel.h"

namespace mmaemu::detail {

/// Writes the codes of a slab of one line, `stride` apart, and prefetches those that lie `ahead`
/// elements further on. Returns which elements of a sparse line were dropped; their codes are 0.
std::bitset<slab_depth> gather_line(const Gemm& gemm, Side side, std::int64_t line,
                                    const Slab& slab, std::ptrdiff_t ahead, std::uint32_t* codes,
                                    std::ptrdiff_t stride);

/// In each 32 of `depth` rows of `width` codes, brings those of the first fp16 step to the front.
void order_as_two_steps(std::uint32_t* codes, int depth, int width);

/// The elements of K for each scale that multiplies products; 0 if the recipe has none.
int product_scale_block(const Gemm& gemm);

struct BlockScale {
  double value = 1;
  int exponent = 0;  ///< far below any other for a scale of zero
};

/// That of the slab's element `index`, which may be padding.
BlockScale block_scale_in(const Gemm& gemm, Side side, std::int64_t line, const Slab& slab,
                          int index);

}  // namespace mmaemu::detail
