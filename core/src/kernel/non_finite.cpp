#include "kernel/non_finite.h"

#include <array>
#include <cmath>

namespace mmaemu::detail {
namespace {

using CodeValues = std::array<float, 256>;

const CodeValues& values_of(Format format) {
  const auto build = [](Format fp8) {
    CodeValues values{};
    for (std::uint32_t code = 0; code < values.size(); ++code) {
      values[code] = static_cast<float>(decode(code, fp8));
    }
    return values;
  };
  static const CodeValues e4m3 = build(Format::e4m3);
  static const CodeValues e5m2 = build(Format::e5m2);
  return format == Format::e4m3 ? e4m3 : e5m2;
}

}  // namespace

void add_non_finite_products(const Matrix& operand, std::int64_t row, const Matrix& others,
                             std::int64_t first, int count, std::array<std::int64_t, 2> range,
                             float* sums, std::ptrdiff_t stride) {
  const CodeValues& values = values_of(operand.format);
  const CodeValues& other_values = values_of(others.format);
  const auto* codes = static_cast<const std::uint8_t*>(operand.data) + row * operand.row_stride;
  const auto* other_codes =
      static_cast<const std::uint8_t*>(others.data) + first * others.row_stride;

  for (std::int64_t k = range[0]; k < range[1]; ++k) {
    const float value = values[codes[k * operand.column_stride]];
    if (std::isfinite(value)) continue;
    bool all_nan = true;
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      float& sum = sums[i * stride];
      sum += value * other_values[other_codes[i * others.row_stride + k * others.column_stride]];
      all_nan = all_nan && std::isnan(sum);
    }
    if (all_nan) return;
  }
}

}  // namespace mmaemu::detail
