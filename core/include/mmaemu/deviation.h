// How far each output is from a reference that may have more bits, such as the exact product.
#pragma once

#include <cstdint>
#include <vector>

#include "mmaemu/matrix.h"
#include "mmaemu/tensor.h"

namespace mmaemu {

struct Deviation {
  /// Row-major and signed: steps of x's format from the reference to x, as diff() counts them, with
  /// a fraction where the reference lies between two values. NaN if just one of the two is NaN.
  std::vector<double> ulps;
  std::int64_t misrounded = 0;  ///< outputs whose value is not the reference, rounded to nearest
  std::int64_t non_finite = 0;  ///< pairs with NaN or Inf, which the next two leave out
  double error = 0;             ///< the root mean square of x - reference, over the reference's
  double shrinkage = 0;         ///< the s for which (1 - s) * reference fits x best
};

/// x and the reference must have one shape. Throws InvalidArgumentError.
Deviation deviation(const Matrix& x, const Tensor& reference);

}  // namespace mmaemu
