// A sum of doubles and their products with no rounding error, by Shewchuk's expansions.
// Needs DefaultFloatMode.
#pragma once

#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace mmaemu::detail {

class ExactSum {
 public:
  void add(double term) {
    std::size_t kept = 0;
    for (double part : parts_) {
      if (std::abs(term) < std::abs(part)) std::swap(term, part);
      const double sum = term + part;
      const double lost = part - (sum - term);
      if (lost != 0 && std::isfinite(sum)) parts_[kept++] = lost;
      term = sum;
    }
    parts_.resize(kept);
    parts_.push_back(term);
  }

  void add_product(double a, double b) {
    const double product = a * b;
    add(product);
    if (const double lost = std::fma(a, b, -product); lost != 0) add(lost);
  }

  /// Within one last place of the exact sum, or not finite if a term was not.
  [[nodiscard]] double value() const { return std::accumulate(parts_.begin(), parts_.end(), 0.0); }

 private:
  std::vector<double> parts_;  ///< with no bits in common, smallest first
};

}  // namespace mmaemu::detail
