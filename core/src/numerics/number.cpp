#include "numerics/number.h"

#include <bit>
#include <limits>

namespace mmaemu::detail {
namespace {

/// max(floor(log2|number|), min_exponent), for a finite number that is not zero.
int leading_exponent(const Number& number, int min_exponent) {
  const int leading_bit = 63 - std::countl_zero(number.significand);
  return std::max(number.exponent - number.fraction_bits + leading_bit, min_exponent);
}

std::uint64_t shift_to_nearest_even(std::uint64_t magnitude, int places) {
  if (places >= 0 || places <= -64) return shift(magnitude, places);
  const std::uint64_t half = std::uint64_t{1} << (-places - 1);
  const std::uint64_t odd = (magnitude >> -places) & 1;
  return (magnitude + (half - 1) + odd) >> -places;
}

}  // namespace

double to_double(const Number& number) {
  if (number.kind == Number::nan) return std::numeric_limits<double>::quiet_NaN();
  const int last_place = number.exponent - number.fraction_bits;
  const double magnitude =
      number.kind == Number::infinite
          ? std::numeric_limits<double>::infinity()
          : static_cast<double>(static_cast<std::int64_t>(number.significand)) *
                std::bit_cast<double>(static_cast<std::uint64_t>(last_place + 1023) << 52);
  return number.negative ? -magnitude : magnitude;
}

std::uint32_t round_to_nearest(const Number& number, const FormatInfo& format, Overflow overflow) {
  if (number.kind == Number::nan) return format.nan_code;
  const std::uint32_t sign = number.negative ? format.sign_bit() : 0;
  if (number.is_zero()) return sign;

  if (number.kind == Number::finite) {
    const int exponent = leading_exponent(number, format.min_exponent());
    const std::uint64_t significand =
        shift_to_nearest_even(number.significand, (number.exponent - number.fraction_bits) -
                                                      (exponent - format.fraction_bits));
    // The leading one adds 1 to the exponent field, and so does a carry out of the rounding.
    const auto field = static_cast<std::uint64_t>(exponent - format.min_exponent());
    const std::uint64_t magnitude = ((field << format.fraction_bits) + significand)
                                    << format.ignored_bits;
    if (magnitude <= format.largest_code) return sign | static_cast<std::uint32_t>(magnitude);
  }

  const bool stays_infinite = number.kind == Number::infinite && format.has_infinity;
  if (overflow == Overflow::saturate && !stays_infinite) return sign | format.largest_code;
  return format.has_infinity ? sign | (format.largest_code + (1U << format.ignored_bits))
                             : format.nan_code;
}

Number cut_to_precision(Number number, int fraction_bits, int min_exponent) {
  if (number.significand == 0) return number;
  const int exponent = leading_exponent(number, min_exponent);
  number.significand = shift(number.significand,
                             (number.exponent - number.fraction_bits) - (exponent - fraction_bits));
  number.exponent = exponent;
  number.fraction_bits = fraction_bits;
  return number;
}

}  // namespace mmaemu::detail
