// Exact numbers in integers: taking codes apart, and rounding into them. No float arithmetic.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "mmaemu/format.h"

namespace mmaemu::detail {

/// A finite number is (-1)^negative * significand * 2^(exponent - fraction_bits).
/// Neither subnormals nor products are normalised, since tensor cores align by this exponent.
struct Number {
  enum Kind : std::uint8_t { finite, infinite, nan };

  std::uint64_t significand = 0;
  int exponent = 0;
  int fraction_bits = 0;
  bool negative = false;
  Kind kind = finite;
  bool keeps_exponent = false;  ///< a sum that is aligned by it, even if it has cancelled

  [[nodiscard]] bool is_zero() const { return kind == finite && significand == 0; }
  /// Of a number as unpack() gives it.
  [[nodiscard]] bool is_subnormal() const {
    return kind == finite && significand != 0 && significand >> fraction_bits == 0;
  }
  [[nodiscard]] int last_place() const { return exponent - fraction_bits; }
  [[nodiscard]] bool has_exponent() const {
    return kind == finite && (significand != 0 || keeps_exponent);
  }
};

inline Number unpack(std::uint32_t code, const FormatInfo& format) {
  const std::uint32_t magnitude = (code & (format.sign_bit() - 1)) >> format.ignored_bits;
  const std::uint32_t largest = format.largest_code >> format.ignored_bits;
  const bool negative = (code & format.sign_bit()) != 0;
  if (format.is_fnuz && negative && magnitude == 0) return {.kind = Number::nan};
  if (magnitude > largest) {
    const bool infinite = format.has_infinity && magnitude == largest + 1;
    return {.negative = negative, .kind = infinite ? Number::infinite : Number::nan};
  }
  if (format.format == Format::ue8m0) return {1, static_cast<int>(magnitude) - format.bias()};
  const std::uint32_t one = 1U << format.fraction_bits;
  const auto field = static_cast<int>(magnitude >> format.fraction_bits);
  return {.significand = (magnitude & (one - 1)) | (field != 0 ? one : 0),
          .exponent = std::max(field, 1) - format.bias(),
          .fraction_bits = format.fraction_bits,
          .negative = negative};
}

/// Exact. The significands must fit in 64 bits together.
inline Number multiply(const Number& a, const Number& b) {
  Number product{.significand = a.significand * b.significand,
                 .exponent = a.exponent + b.exponent,
                 .fraction_bits = a.fraction_bits + b.fraction_bits,
                 .negative = a.negative != b.negative,
                 .kind = std::max(a.kind, b.kind)};
  if (product.kind == Number::infinite && (a.is_zero() || b.is_zero())) product.kind = Number::nan;
  return product;
}

/// floor(magnitude * 2^places). The result must fit in 64 bits.
inline std::uint64_t shift(std::uint64_t magnitude, int places) {
  if (places <= -64 || magnitude == 0) return 0;
  return places >= 0 ? magnitude << places : magnitude >> -places;
}

/// The number in units of 2^place, cut toward zero. They must fit in 63 bits.
inline std::int64_t units_of(const Number& number, int place) {
  const auto units =
      static_cast<std::int64_t>(shift(number.significand, number.last_place() - place));
  return number.negative ? -units : units;
}

inline Number from_units(std::int64_t units, int place) {
  return {.significand = static_cast<std::uint64_t>(units < 0 ? -units : units),
          .exponent = place,
          .negative = units < 0};
}

/// The sum if any term is NaN or Inf.
inline std::optional<Number> non_finite_sum(const Number& first, std::span<const Number> others) {
  Number sum = first;
  for (const Number& term : others) {
    if (term.kind == Number::finite) continue;
    if (sum.kind == Number::finite) {
      sum = term;
    } else if (term.kind == Number::nan || term.negative != sum.negative) {
      sum.kind = Number::nan;
    }
  }
  return sum.kind == Number::finite ? std::nullopt : std::optional(sum);
}

/// max(floor(log2|number|), min_exponent), for a finite number that is not zero.
inline int leading_exponent(const Number& number, int min_exponent) {
  const int leading_bit = 63 - std::countl_zero(number.significand);
  return std::max(number.last_place() + leading_bit, min_exponent);
}

inline std::uint64_t shift_to_nearest_even(std::uint64_t magnitude, int places) {
  if (places >= 0 || places <= -64) return shift(magnitude, places);
  const std::uint64_t half = std::uint64_t{1} << (-places - 1);
  const std::uint64_t odd = (magnitude >> -places) & 1;
  return (magnitude + (half - 1) + odd) >> -places;
}

/// Exact for significands below 2^53 whose last place is a normal double.
inline double to_double(const Number& number) {
  if (number.kind == Number::nan) return std::numeric_limits<double>::quiet_NaN();
  const int last_place = number.last_place();
  const double magnitude =
      number.kind == Number::infinite
          ? std::numeric_limits<double>::infinity()
          : static_cast<double>(static_cast<std::int64_t>(number.significand)) *
                std::bit_cast<double>(static_cast<std::uint64_t>(last_place + 1023) << 52);
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(magnitude) |
                               static_cast<std::uint64_t>(number.negative) << 63);
}

inline Number from_double(double value) {
  constexpr std::uint64_t one = std::uint64_t{1} << 52;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const bool negative = (bits >> 63) != 0;
  const auto field = static_cast<int>((bits >> 52) & 0x7FF);
  const std::uint64_t fraction = bits & (one - 1);
  if (field == 0x7FF)
    return {.negative = negative, .kind = fraction == 0 ? Number::infinite : Number::nan};
  return {.significand = fraction | (field != 0 ? one : 0),
          .exponent = std::max(field, 1) - 1023,
          .fraction_bits = 52,
          .negative = negative};
}

/// The nearest code, ties to even. The significand must be below 2^63.
inline std::uint32_t round_to_nearest(const Number& number, const FormatInfo& format,
                                      Overflow overflow = Overflow::to_infinity) {
  if (number.kind == Number::nan) return format.nan_code;
  const std::uint32_t sign = static_cast<std::uint32_t>(number.negative) * format.sign_bit();
  const std::uint32_t zero = format.is_fnuz ? 0 : sign;
  if (number.is_zero()) return zero;

  if (number.kind == Number::finite) {
    const int exponent = leading_exponent(number, format.min_exponent());
    const std::uint64_t significand = shift_to_nearest_even(
        number.significand, number.last_place() - (exponent - format.fraction_bits));
    // The leading one adds 1 to the exponent field, and so does a carry out of the rounding.
    const auto field = static_cast<std::uint64_t>(exponent - format.min_exponent());
    const std::uint64_t magnitude = ((field << format.fraction_bits) + significand)
                                    << format.ignored_bits;
    if (magnitude == 0) return zero;
    if (magnitude <= format.largest_code) return sign | static_cast<std::uint32_t>(magnitude);
  }

  const bool stays_infinite = number.kind == Number::infinite && format.has_infinity;
  if ((overflow == Overflow::saturate || !format.has_nan()) && !stays_infinite)
    return sign | format.largest_code;
  return format.has_infinity ? sign | (format.largest_code + (1U << format.ignored_bits))
                             : format.nan_code;
}

/// Cuts toward zero to `fraction_bits` bits below the leading bit, which is taken as at least
/// 2^min_exponent.
inline Number cut_to_precision(Number number, int fraction_bits, int min_exponent) {
  if (number.significand == 0) return number;
  const int exponent = leading_exponent(number, min_exponent);
  number.significand = shift(number.significand, number.last_place() - (exponent - fraction_bits));
  number.exponent = exponent;
  number.fraction_bits = fraction_bits;
  return number;
}

}  // namespace mmaemu::detail
