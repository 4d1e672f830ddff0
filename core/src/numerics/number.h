// Exact numbers in integers: taking codes apart, and rounding into them. No float arithmetic.
#pragma once

#include <algorithm>
#include <cstdint>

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

  [[nodiscard]] bool is_zero() const { return kind == finite && significand == 0; }
};

inline Number unpack(std::uint32_t code, const FormatInfo& format) {
  const std::uint32_t magnitude = (code & (format.sign_bit() - 1)) >> format.ignored_bits;
  const std::uint32_t largest = format.largest_code >> format.ignored_bits;
  const bool negative = (code & format.sign_bit()) != 0;
  if (magnitude > largest) {
    const bool infinite = format.has_infinity && magnitude == largest + 1;
    return {.negative = negative, .kind = infinite ? Number::infinite : Number::nan};
  }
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

/// Exact for significands below 2^53 whose last place is a normal double.
double to_double(const Number& number);

/// The nearest code, ties to even. The significand must be below 2^63.
std::uint32_t round_to_nearest(const Number& number, const FormatInfo& format,
                               Overflow overflow = Overflow::to_infinity);

/// Cuts toward zero to `fraction_bits` bits below the leading bit, which is taken as at least
/// 2^min_exponent.
Number cut_to_precision(Number number, int fraction_bits, int min_exponent);

}  // namespace mmaemu::detail
