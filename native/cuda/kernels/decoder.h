// How cuda:tiled decodes FP8, by a table in shared memory.
#pragma once

#include "cuda/kernels/stage.h"
#include "cuda/kernels/strip.h"

namespace mmaemu::kernels {

/// The elements of K that are decoded at a time.
inline constexpr int fp8_depth = 32;
using Fp8Strip = Strip<1, fp8_depth>;

/// A is taken this much further from zero than it is. tiled.h says why.
inline constexpr float nudge = 1 + 0x1p-16F;

/// An FP8 code, decoded.
struct alignas(8) Decoded {
  static constexpr unsigned is_infinite = 1U << 17;
  static constexpr unsigned is_nan = 1U << 16;

  float value;  ///< 0 if it is not finite
  /// From the top: its sign_pair(), those flags, and the half that the search for E takes.
  unsigned facts;
};

/// Without tensor cores, the halves of an A and a B add up to the top half of the float 2^exponent.
/// With them each is a bf16, and their product is 2^(8 * exponent - 15). A zero has 0.
template <bool Tensor>
Decoded decode(unsigned code, const Encoding& encoding, bool is_a) {
  const Term term = unpack(code, encoding);
  if (term.non_finite != 0)
    return {0, term.non_finite == not_a_number ? Decoded::is_nan : Decoded::is_infinite};
  if (term.significand == 0) return {0, 0};
  const float last_place = float_of((term.exponent - term.fraction_bits + 127) << 23);
  const float magnitude = static_cast<float>(term.significand) * last_place * (is_a ? nudge : 1);
  const int field = (Tensor ? 8 * term.exponent + 119 : term.exponent + 63) + (is_a ? 1 : 0);
  return {term.negative ? -magnitude : magnitude,
          sign_pair(term.negative, is_a) << 30 | static_cast<unsigned>(field) << 7};
}

/// Into one line of a stage. Returns the union of the codes' facts.
template <int Lines>
unsigned decode_strip(const Fp8Strip& strip, const Decoded* table, Stage<fp8_depth, Lines>& stage,
                      int line) {
  unsigned signs = 0;
  unsigned last_facts = 0;
  unsigned all_facts = 0;
  MMAEMU_UNROLL
  for (int k = 0; k < fp8_depth; ++k) {
    const unsigned offset = dot_bytes(strip.words[k / 4], unsigned{sizeof(Decoded)} << k % 4 * 8);
    const Decoded decoded =
        *reinterpret_cast<const Decoded*>(reinterpret_cast<const char*>(table) + offset);
    stage.values[k][line] = decoded.value;
    if (k % 2 == 1) stage.exponents[k / 2][line] = low_halves(last_facts, decoded.facts);
    signs = shift_in(signs, decoded.facts, 2);
    if (k % 16 == 15) stage.signs[k / 16][line] = signs;
    last_facts = decoded.facts;
    all_facts |= decoded.facts;
  }
  return all_facts;
}

}  // namespace mmaemu::kernels
