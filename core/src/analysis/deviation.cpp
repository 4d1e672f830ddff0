#include "mmaemu/deviation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "mmaemu/error.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"

namespace mmaemu {
namespace {

/// A value's place among those of a format, in two parts: one double could not hold the fraction.
struct Place {
  double binade = 0;
  double within = 0;
};

Place place_of(double value, const FormatInfo& format) {
  if (std::isinf(value))
    return {std::copysign((format.largest_code >> format.ignored_bits) + 1, value)};
  const int exponent = std::max(value == 0 ? INT32_MIN : std::ilogb(value), format.min_exponent());
  return {std::copysign(std::ldexp(exponent - format.min_exponent(), format.fraction_bits), value),
          std::ldexp(value, format.fraction_bits - exponent)};
}

double steps_between(double from, double to, const FormatInfo& format) {
  if (std::isnan(from) || std::isnan(to)) return std::isnan(from) && std::isnan(to) ? 0 : NAN;
  const Place start = place_of(from, format);
  const Place end = place_of(to, format);
  return end.binade - start.binade + end.within - start.within;
}

}  // namespace

Deviation deviation(const Matrix& x, const Tensor& reference) {
  if (x.rows != reference.rows() || x.columns != reference.columns()) {
    throw InvalidArgumentError(fmt::format("[{}, {}] cannot be compared with [{}, {}]", x.rows,
                                           x.columns, reference.rows(), reference.columns()));
  }
  const detail::DefaultFloatMode float_mode;
  const FormatInfo& format = info(x.format);
  // As in the epilogue.
  const Overflow overflow = format.bytes == 1 ? Overflow::saturate : Overflow::to_infinity;
  Deviation result;
  result.ulps.resize(detail::checked_bytes(x.rows, x.columns, sizeof(double)) / sizeof(double));
  double norm = 0;
  for (std::int64_t i = 0; i < std::ssize(result.ulps); ++i) {
    const double value = x.value(i / x.columns, i % x.columns);
    const double wanted = reference.value(i / x.columns, i % x.columns);
    const double rounded = decode(encode(wanted, x.format, overflow), x.format);
    const bool is_right = value == rounded || (std::isnan(value) && std::isnan(rounded));
    result.misrounded += is_right ? 0 : 1;
    result.ulps[i] = is_right && std::isinf(value) ? 0 : steps_between(wanted, value, format);
    if (!std::isfinite(value) || !std::isfinite(wanted)) {
      ++result.non_finite;
      continue;
    }
    norm += wanted * wanted;
    result.error += (value - wanted) * (value - wanted);
    result.shrinkage += (wanted - value) * wanted;
  }
  if (result.error != 0) result.error = std::sqrt(result.error / norm);
  if (result.shrinkage != 0) result.shrinkage /= norm;
  return result;
}

}  // namespace mmaemu
