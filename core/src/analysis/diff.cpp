#include "mmaemu/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "mmaemu/error.h"
#include "numerics/number.h"

namespace mmaemu {
namespace {

/// The code's place among the format's values, with both zeros at 0.
std::int64_t rank(std::uint32_t code, const FormatInfo& format) {
  const std::int64_t magnitude = (code & (format.sign_bit() - 1)) >> format.ignored_bits;
  return (code & format.sign_bit()) != 0 ? -magnitude : magnitude;
}

/// Counts a mismatch under its kind, and returns its distance.
std::optional<std::uint32_t> classify(std::uint32_t x, std::uint32_t y, const FormatInfo& format,
                                      Diff& counts) {
  const bool x_nan = detail::unpack(x, format).kind == detail::Number::nan;
  const bool y_nan = detail::unpack(y, format).kind == detail::Number::nan;
  if (x_nan || y_nan) {
    ++(x_nan && y_nan ? counts.nan_payload : counts.value);
    counts.one_nan += x_nan != y_nan ? 1 : 0;
    return std::nullopt;
  }
  ++((x ^ y) == format.sign_bit() && rank(x, format) == 0 ? counts.zero_sign : counts.value);
  return static_cast<std::uint32_t>(std::abs(rank(x, format) - rank(y, format)));
}

}  // namespace

Diff diff(const Matrix& x, const Matrix& y, std::size_t places) {
  if (x.format != y.format || x.rows != y.rows || x.columns != y.columns) {
    throw InvalidArgumentError(fmt::format("{} [{}, {}] cannot be compared with {} [{}, {}]",
                                           name(x.format), x.rows, x.columns, name(y.format),
                                           y.rows, y.columns));
  }
  Diff result{.elements = x.rows * x.columns};
  double total_ulps = 0;
  for (std::int64_t row = 0; row < x.rows && x.columns > 0; ++row) {
    for (std::int64_t column = 0; column < x.columns; ++column) {
      Mismatch found{row * x.columns + column, x.code(row, column), y.code(row, column), {}};
      if (found.x == found.y) continue;
      found.ulps = classify(found.x, found.y, info(x.format), result);
      total_ulps += found.ulps.value_or(0);
      result.max_ulps = std::max(result.max_ulps, found.ulps.value_or(0));
      if (result.first.size() < places) result.first.push_back(found);
    }
  }
  const std::int64_t measured = result.value - result.one_nan;
  if (measured > 0) result.mean_ulps = total_ulps / static_cast<double>(measured);
  return result;
}

}  // namespace mmaemu
