// Codes as exact terms, and the block step on them in integers.
#pragma once

#include "cuda/kernels/arguments.h"

namespace mmaemu::kernels {

/// What is not finite among some terms, as a set.
enum NonFinite : unsigned { plus_infinity = 1, minus_infinity = 2, not_a_number = 3 };

inline float value_of(unsigned non_finite) {
  if (non_finite == not_a_number) return float_of(0x7FFFFFFF);
  return float_of(non_finite == plus_infinity ? 0x7F800000 : 0xFF800000);
}

/// significand * 2^(exponent - fraction_bits), unless it is not finite. As in core, neither
/// subnormals nor products are normalised.
struct Term {
  static constexpr int no_exponent = -1000;  ///< of a zero, which takes no part in E

  unsigned significand;
  int exponent;
  int fraction_bits;
  bool negative;
  unsigned non_finite;
};

constexpr Encoding fp32_encoding() { return {4, 23, 0, 127, 0x7F7FFFFF, true, 0x80000000}; }

inline Term unpack(unsigned code, const Encoding& encoding) {
  const unsigned sign = encoding.sign_bit;
  const unsigned magnitude = (code & (sign - 1)) >> encoding.ignored_bits;
  const unsigned largest = encoding.largest_code >> encoding.ignored_bits;
  const bool negative = (code & sign) != 0;
  if (magnitude > largest || (encoding.is_fnuz && code == sign)) {
    const bool is_infinite = encoding.has_infinity && magnitude == largest + 1;
    return {1, 0, 0, negative,
            is_infinite ? (negative ? minus_infinity : plus_infinity) : not_a_number};
  }
  // ue8m0 has no subnormal and no zero.
  if (encoding.fraction_bits == 0)
    return {1, static_cast<int>(magnitude) - encoding.bias, 0, false, 0};
  const unsigned one = 1U << encoding.fraction_bits;
  const auto field = static_cast<int>(magnitude >> encoding.fraction_bits);
  return {(magnitude & (one - 1)) | (field != 0 ? one : 0), most(field, 1) - encoding.bias,
          encoding.fraction_bits, negative, 0};
}

inline Term multiply(const Term& a, const Term& b) {
  Term product{a.significand * b.significand, a.exponent + b.exponent,
               a.fraction_bits + b.fraction_bits, a.negative != b.negative, 0};
  if ((a.non_finite | b.non_finite) == 0) return product;
  const bool is_infinite =
      a.non_finite != not_a_number && b.non_finite != not_a_number && product.significand != 0;
  product.non_finite =
      is_infinite ? (product.negative ? minus_infinity : plus_infinity) : not_a_number;
  return product;
}

/// The product of two block scales. The sign bit of e4m3 is ignored.
inline Term scale_product(const Term& a, const Term& b) {
  Term product = multiply(a, b);
  product.negative = false;
  return product;
}

inline float rounded(float value, const detail::EpilogueConstants& format) {
  return format.bytes == 4 ? value : detail::value_after_cast(value, format);
}

/// floor(magnitude * 2^places)
inline unsigned long long shifted(unsigned long long magnitude, int places) {
  if (places <= -64 || magnitude == 0) return 0;
  return places >= 0 ? magnitude << places : magnitude >> -places;
}

/// units * 2^last_place, cut to the result's bits, or rounded to fp16.
inline float stored(const Arguments& gemm, bool in_fp16, long long units, int last_place) {
  if (units == 0) return 0;
  const unsigned long long magnitude = units < 0 ? -units : units;
  const int exponent = most(last_place + 63 - leading_zeros(magnitude), -126);
  if (exponent > 127) return value_of(units < 0 ? minus_infinity : plus_infinity);
  const int result_bits = in_fp16 ? 23 : gemm.result_bits;
  const int places = last_place - exponent + result_bits;
  auto kept = static_cast<unsigned>(shifted(magnitude, places));
  if (kept == 0) return 0;
  // Rounding to odd makes the second rounding harmless.
  if (in_fp16 && shifted(kept, -places) != magnitude) kept |= 1;
  // The leading one adds 1 to the exponent field.
  const unsigned bits =
      (static_cast<unsigned>(exponent + 126) << 23) + (kept << (23 - result_bits));
  const float value = float_of(bits | (units < 0 ? 0x80000000U : 0));
  // Adding +0 makes +0 of -0.
  return in_fp16 ? rounded(value, gemm.accumulator) + 0.0F : value;
}

/// for_each_product(visit) is called twice. `in_fp16` is a constant where a kernel has no such sum.
template <class ForEachProduct>
float block_step(const Arguments& gemm, bool in_fp16, float c, ForEachProduct for_each_product) {
  Term start = in_fp16 ? unpack(detail::narrow_output(c, gemm.accumulator),
                                {2, 10, 0, 15, 0x7BFF, true, 0x8000})
                       : unpack(bits_of(c), fp32_encoding());
  if (c == 0) start.exponent = Term::no_exponent;

  int exponent = gemm.floor;
  unsigned non_finite = 0;
  const auto survey = [&](const Term& term) {
    non_finite |= term.non_finite;
    exponent = most(exponent, term.exponent);
  };
  survey(start);
  for_each_product(survey);
  if (non_finite != 0) return value_of(non_finite);

  const int last_place = exponent - gemm.term_bits;
  long long units = 0;
  const auto add = [&](const Term& term) {
    const auto cut = static_cast<long long>(
        shifted(term.significand, term.exponent - term.fraction_bits - last_place));
    units += term.negative ? -cut : cut;
  };
  add(start);
  for_each_product(add);
  return stored(gemm, in_fp16, units, last_place);
}

}  // namespace mmaemu::kernels
