// Decoded lines, as cuda:tiled and cuda:wide multiply them, and the searches that both make.
#pragma once

#include "cuda/kernels/device.h"

namespace mmaemu::kernels {

inline constexpr unsigned exponent_field = 0x7F800000;

template <int Depth, int Lines>
struct Stage {
  float values[Depth][Lines];
  /// Two k to a word. The padding spreads an mma's loads over the banks.
  unsigned exponents[Depth / 2][Lines > 8 ? Lines + 8 : Lines];
  /// Sixteen pairs of bits, the first highest. One of a pair is set unless the element is zero,
  /// and those of A and B coincide just if the product is negative.
  unsigned signs[Depth / 16][Lines];
};

/// The pair of bits of an element that is not zero.
inline unsigned sign_pair(bool is_negative, bool is_a) { return is_negative == is_a ? 2 : 1; }

/// The larger of the exponent fields of a positive float's bits and of c.
inline unsigned largest_field(unsigned bits, float c) {
  return bits_of(__builtin_fmaxf(float_of(bits), __builtin_fabsf(c))) & exponent_field;
}

/// The rows and the columns of one thread, each from a line of a Stage on.
template <class Tile, class StageA, class StageB>
struct Factors {
  const StageA& a;
  int a_line;
  const StageB& b;
  int b_line;

  /// The largest sum of two exponents in a block, in the high half.
  template <int Block>
  void find_exponents(int first, typename Tile::template Each<unsigned>& top) const {
    MMAEMU_UNROLL
    for (int pair = 0; pair < Block / 2; ++pair) {
      Tile::for_each_output([&](int i, int j) {
        const unsigned of_a = a.exponents[first / 2 + pair][a_line + i];
        const unsigned of_b = b.exponents[first / 2 + pair][b_line + j];
        top[i][j] = pair == 0 ? of_a + of_b : add_and_max_halves(of_a, of_b, top[i][j]);
      });
    }
    Tile::for_each_output([&](int i, int j) { top[i][j] = most(top[i][j] << 16, top[i][j]); });
  }

  /// Among c and the products of a block.
  template <int Block>
  [[nodiscard]] unsigned count_negatives(int first, int i, int j, float c) const {
    const unsigned in_block = Block < 16 ? ~(~0U >> Block % 16 * 2) >> first % 16 * 2 : ~0U;
    unsigned count = bits_of(c) >> 31;
    MMAEMU_UNROLL
    for (int word = 0; word < (Block + 15) / 16; ++word)
      count += population(a.signs[first / 16 + word][a_line + i] &
                          b.signs[first / 16 + word][b_line + j] & in_block);
    return count;
  }
};

}  // namespace mmaemu::kernels
