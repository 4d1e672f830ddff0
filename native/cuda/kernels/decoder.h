// How a thread of cuda:tiled brings one row of A, or one column of B, into shared memory.
#pragma once

#include "cuda/kernels/tile.h"

namespace mmaemu::kernels {

/// A is taken this much further from zero than it is. tiled.h says why.
inline constexpr float nudge = 1 + 0x1p-16F;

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
  return {term.negative ? -magnitude : magnitude, Decoded::is_nonzero | static_cast<unsigned>(field)
                                                                            << 7};
}

template <class Tile>
class LineDecoder {
 public:
  LineDecoder(const Arguments& gemm, long long first_row, long long first_column)
      : place_(static_cast<int>(thread_index())) {
    const Lines& lines = place_ < Tile::rows ? gemm.a : gemm.b;
    const long long line =
        place_ < Tile::rows ? first_row + place_ : first_column + place_ - Tile::rows;
    if (place_ >= Tile::lines || line >= lines.count) return;
    start_ = lines.data + line * lines.line_stride;
    k_stride_ = lines.k_stride;
    is_aligned_ = k_stride_ == 1 && reinterpret_cast<unsigned long long>(start_) % 16 == 0;
  }

  /// Starts the loads of `count` codes from k, which is a multiple of stage_depth. Zeros follow.
  void fetch(unsigned k, unsigned count) {
    k_ = k;
    if (is_aligned_ && count >= stage_depth) {
      load_four_words(start_ + k, words_);
      load_four_words(start_ + k + 16, words_ + 4);
      return;
    }
    if (start_ == nullptr) return;
    MMAEMU_UNROLL
    for (unsigned word = 0; word < stage_depth / 4; ++word) {
      words_[word] = 0;
      MMAEMU_UNROLL
      for (unsigned i = 4 * word; i < 4 * word + 4; ++i) {
        if (i < count)
          words_[word] |= static_cast<unsigned>(start_[(k + i) * k_stride_]) << (i % 4 * 8);
      }
    }
  }

  /// Decodes what was fetched last.
  void store(typename Tile::Shared& shared) {
    if (place_ >= Tile::lines) return;
    const Decoded* table = shared.tables[place_ < Tile::rows ? 0 : 1];
    unsigned negative = 0;
    unsigned nonzero = 0;
    unsigned last_facts = 0;
    unsigned all_facts = 0;
    MMAEMU_UNROLL
    for (int k = 0; k < stage_depth; ++k) {
      const Decoded decoded = table[(words_[k / 4] >> (k % 4 * 8)) & 0xFF];
      shared.stage.values[k][place_] = decoded.value;
      if (k % 2 == 1)
        shared.stage.exponents[k / 2][place_] = (last_facts & 0xFFFF) | decoded.facts << 16;
      negative = negative << 1 | bits_of(decoded.value) >> 31;
      nonzero = nonzero << 1 | decoded.facts >> 31;
      last_facts = decoded.facts;
      all_facts |= decoded.facts;
    }
    shared.stage.negative[place_] = negative;
    shared.stage.nonzero[place_] = nonzero;
    if (const unsigned flags = all_facts & (Decoded::is_nan | Decoded::is_infinite)) {
      facts_ = {facts_.flags | flags, least(facts_.first_k, k_), most(facts_.last_k, k_)};
    }
  }

  /// Says whether the line has had a NaN or an Inf.
  void report(typename Tile::Shared& shared) const {
    if (place_ < Tile::lines) shared.line_facts[place_] = facts_;
  }

 private:
  int place_;
  const unsigned char* start_ = nullptr;  ///< null past the operand's last line
  long long k_stride_ = 0;
  bool is_aligned_ = false;
  unsigned words_[stage_depth / 4] = {};
  unsigned k_ = 0;
  LineFacts facts_;
};

}  // namespace mmaemu::kernels
