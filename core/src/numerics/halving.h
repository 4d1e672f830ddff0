// The order in which a GPU's threads add up what each of them holds.
#pragma once

#include <cstddef>
#include <span>

namespace mmaemu::detail {

/// Adds the upper half to the lower until one is left. Their number is a power of two.
inline float halve(std::span<float> sums) {
  for (std::size_t half = sums.size() / 2; half > 0; half /= 2) {
    for (std::size_t i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  return sums[0];
}

}  // namespace mmaemu::detail
