#include "mmaemu/exact.h"

#include <algorithm>
#include <array>
#include <bit>

#include "analysis/exact_sum.h"
#include "mmaemu/error.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"

namespace mmaemu {
namespace {

/// A row of A or a column of B.
class DecodedLine {
 public:
  void decode(const Tensor& tensor, std::int64_t row) {
    values_.resize(static_cast<std::size_t>(tensor.columns()));
    int highest = 0;
    int lowest = 1 << 12;
    for (std::size_t k = 0; k < values_.size(); ++k) {
      values_[k] = tensor.value(row, static_cast<std::int64_t>(k));
      if (values_[k] == 0) continue;
      const auto bits = std::bit_cast<std::uint64_t>(values_[k]);
      const int field = static_cast<int>(bits >> 52) & 0x7FF;
      highest = std::max(highest, field + 53);
      lowest = std::min(lowest, field + std::countr_zero(bits | std::uint64_t{1} << 52));
    }
    width_ = std::max(0, highest - lowest);
  }

  [[nodiscard]] double times(const DecodedLine& other) const {
    const std::size_t size = values_.size();
    if (width_ + other.width_ + std::bit_width(size) <= 53) {
      // No partial sum can need more bits than a double has, in any order. Most FP8 data ends here.
      std::array<double, 4> sums{};
      std::size_t k = 0;
      for (; k + 4 <= size; k += 4) {
        for (std::size_t i = 0; i < 4; ++i) sums[i] += values_[k + i] * other.values_[k + i];
      }
      for (; k < size; ++k) sums[0] += values_[k] * other.values_[k];
      return sums[0] + sums[1] + sums[2] + sums[3];
    }
    detail::ExactSum sum;
    for (std::size_t k = 0; k < size; ++k) sum.add_product(values_[k], other.values_[k]);
    return sum.value();
  }

 private:
  std::vector<double> values_;
  int width_ = 0;  ///< bits from the lowest that any value has to the highest
};

}  // namespace

std::vector<double> exact_product(const Tensor& a, const Tensor& b) {
  if (a.columns() != b.rows()) {
    throw InvalidArgumentError("A has K = " + std::to_string(a.columns()) +
                               ", and B has K = " + std::to_string(b.rows()));
  }
  const std::int64_t m = a.rows();
  const std::int64_t n = b.columns();
  std::vector<double> out(detail::checked_bytes(m, n, sizeof(double)) / sizeof(double));
  if (out.empty()) return out;

  const detail::DefaultFloatMode float_mode;
  const Tensor b_rows = b.transposed();
  std::vector<DecodedLine> panel(std::clamp<std::int64_t>((1 << 18) / (a.columns() + 1), 1, 256));
  DecodedLine line;
  for (std::int64_t first = 0; first < n; first += std::ssize(panel)) {
    const std::int64_t count = std::min<std::int64_t>(std::ssize(panel), n - first);
    for (std::int64_t i = 0; i < count; ++i) panel[i].decode(b_rows, first + i);
    for (std::int64_t row = 0; row < m; ++row) {
      line.decode(a, row);
      for (std::int64_t i = 0; i < count; ++i) out[row * n + first + i] = line.times(panel[i]);
    }
  }
  return out;
}

}  // namespace mmaemu
