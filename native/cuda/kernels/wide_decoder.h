// How cuda:wide decodes half a stage of one line, with its scale, and what it learns of its range.
#pragma once

#include "cuda/kernels/stage.h"
#include "cuda/kernels/strip.h"

namespace mmaemu::kernels {

/// What is known of the codes when a kernel is compiled. Those of one byte may have any format.
template <int Bytes, int FractionBits, int Bias, int IgnoredBits = 0>
struct Codes {
  static constexpr int bytes = Bytes;
  static constexpr int fraction_bits = FractionBits;
  static constexpr int bias = Bias;
  static constexpr int ignored_bits = IgnoredBits;
  /// Whether a float has room for the product of a value and its operand's nudge.
  static constexpr bool are_short = FractionBits <= 7;
};
using ByteCodes = Codes<1, 0, 0>;
using Bf16Codes = Codes<2, 7, 127>;
using Fp16Codes = Codes<2, 10, 15>;
using Tf32Codes = Codes<4, 10, 127, 13>;

/// Their product is 1 + 2^-30, and each has 16 bits or fewer. wide.h says what they are for.
inline constexpr float nudge_of_a = 33025 * 0x1p-15F;
inline constexpr float nudge_of_b = 32513 * 0x1p-15F;

/// The halves of an A and a B add up to this and the field of the float 2^exponent.
inline constexpr int exponents_offset = 0x2000;

/// Of some scaled elements that are not zero.
struct Range {
  static constexpr int beyond = 1000;

  int top = -beyond;        ///< the largest exponent; `beyond` for Inf, and twice that for NaN
  int last_place = beyond;  ///< all are multiples of 2 to this power

  [[nodiscard]] Range with(const Range& other) const {
    return {most(top, other.top), least(last_place, other.last_place)};
  }
};

template <class Tile, class Codes, int Depth>
class WideDecoder {
 public:
  using Half = HalfStrip<Tile, Codes::bytes, Depth>;

  explicit WideDecoder(const Product& product) : product_(product), strip_(product) {}

  /// The range of all that it has decoded, to its place among the halves of the lines.
  void report(Range (&ranges)[2][Tile::lines]) const {
    if (Half::is_busy()) ranges[Half::half()][Half::place()] = range_;
  }

  void fetch(unsigned k, unsigned count) {
    const bool has_codes = strip_.fetch_half(k, count) != 0;
    scale_code_ = unit_scale;
    if (Codes::bytes == 1 && has_codes && product_.gemm.scales_products)
      scale_code_ = *product_.address(strip_.scale_slot(), strip_.line, (k + Half::first()) / 32);
  }

  void store(Stage<Depth, Tile::lines>& stage) {
    if (!Half::is_busy()) return;
    const unsigned place = Half::place();
    const Encoding& encoding = product_.encoding(strip_.slot());
    const int fraction_bits = Codes::bytes == 1 ? encoding.fraction_bits : Codes::fraction_bits;
    const int bias = Codes::bytes == 1 ? encoding.bias : Codes::bias;
    const int scale = Codes::bytes == 1 ? static_cast<int>(scale_code_ - unit_scale) : 0;
    // A code is moved up until its sign is a float's, and its other bits down to their places.
    const int up =
        Codes::bytes == 1 ? leading_zeros(encoding.sign_bit) - 32 : 32 - 8 * Codes::bytes;
    const int down = up + fraction_bits + Codes::ignored_bits - 23;
    const unsigned used = 0x7FFFFFFFU & ~0U << (23 + down - fraction_bits);
    const float rebias = float_of((254 - bias) << 23);
    const float factor = (Codes::are_short ? (strip_.is_a ? nudge_of_a : nudge_of_b) : 1) *
                         float_of(scale == -127 ? 1U << 22 : (scale + 127) << 23);
    const int offset = exponents_offset / 2 + scale - bias + (strip_.is_a ? 127 : 0);

    unsigned largest = 0;
    unsigned below_smallest = ~0U;
    unsigned last_exponent = 0;
    unsigned negative = 0;
    unsigned nonzero = 0;
    MMAEMU_UNROLL
    for (int i = 0; i < Half::length; ++i) {
      const unsigned k = Half::first() + i;
      const unsigned code = product_.as_loaded(strip_.from(i), Codes::bytes) << up;
      const unsigned magnitude = (code & used) >> down;
      stage.values[k][place] = float_of((code & 0x80000000) | magnitude) * rebias * factor;
      const unsigned exponent = magnitude == 0 ? 0 : most(magnitude >> 23, 1U) + offset;
      if (i % 2 == 1) stage.exponents[k / 2][place] = low_halves(last_exponent, exponent);
      last_exponent = exponent;
      // The low bit of each pair is rubbish. Zero alone has no top bit after this subtraction.
      negative = shift_in(negative, code, 2);
      nonzero = shift_in(nonzero, 0 - magnitude, 2);
      if (i % 16 == 15) stage.signs[k / 16][place] = sign_pairs(negative, nonzero);
      largest = most(largest, magnitude);
      below_smallest = least(below_smallest, magnitude - 1);
    }

    if (scale_code_ == nan_scale) range_.top = 2 * Range::beyond;
    if (largest == 0) return;
    const auto exponent_of = [&](unsigned magnitude) {
      return static_cast<int>(most(magnitude >> 23, 1U)) - bias + scale;
    };
    const unsigned non_finite = unpack(largest << down >> up, encoding).non_finite;
    const int top = non_finite == not_a_number ? 2 * Range::beyond : Range::beyond;
    range_ = range_.with({non_finite == 0 ? exponent_of(largest) : top,
                          exponent_of(below_smallest + 1) - fraction_bits});
  }

 private:
  static constexpr unsigned unit_scale = 127;
  static constexpr unsigned nan_scale = 255;

  /// Sixteen at once, from the high bits of each pair.
  [[nodiscard]] unsigned sign_pairs(unsigned negative, unsigned nonzero) const {
    const unsigned high = strip_.is_a ? negative : ~negative;
    nonzero &= 0xAAAAAAAA;
    return (nonzero & high) | (nonzero & ~high) >> 1;
  }

  const Product& product_;
  Half strip_;
  unsigned scale_code_ = unit_scale;
  Range range_;
};

}  // namespace mmaemu::kernels
