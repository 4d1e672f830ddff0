// A sum of doubles and their products with no rounding error, by Shewchuk's expansions.
// Needs DefaultFloatMode.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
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
    // A product of two floats is exact, and fma() is slow where the processor has none.
    if (!std::isfinite(product) || (is_short(a) && is_short(b))) return;
    if (const double lost = std::fma(a, b, -product); lost != 0) add(lost);
  }

  /// The nearest double, or not finite if a term was not.
  [[nodiscard]] double value() const {
    double sum = 0;
    for (std::size_t left = parts_.size(); left-- > 0;) {
      const double before = std::exchange(sum, sum + parts_[left]);
      const double lost = parts_[left] - (sum - before);
      if (lost == 0 || !std::isfinite(sum)) continue;
      // The smaller parts matter only if this addition was a tie, which they break.
      const double beyond = sum + 2 * lost;
      const bool tipped = left > 0 && (lost < 0) == (parts_[left - 1] < 0);
      return tipped && beyond - sum == 2 * lost ? beyond : sum;
    }
    return sum;
  }

 private:
  static bool is_short(double value) { return std::bit_cast<std::uint64_t>(value) << 35 == 0; }

  std::vector<double> parts_;  ///< with no bits in common, smallest first
};

}  // namespace mmaemu::detail
