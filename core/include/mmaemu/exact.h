// The product with no rounding on the way, to measure a GEMM against.
#pragma once

#include <vector>

#include "mmaemu/tensor.h"

namespace mmaemu {

/// a [M, K] times b [K, N], row-major. Each output is the double nearest to the exact sum, unless a
/// product of 64-bit values leaves their range. Throws InvalidArgumentError.
std::vector<double> exact_product(const Tensor& a, const Tensor& b);

}  // namespace mmaemu
