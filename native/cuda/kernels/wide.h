// cuda:wide, for the units whose terms have 23 bits or more, and so whose sums outgrow a float.
//
// Each sum has two parts, which start in the middle of a binade. The high one takes a product
// rounded to its last place, and the low one, whose last place is u = 2^(E-F), takes the floor of
// what that left over. As in tiled.h, a nudge away from zero makes the floor of every negative term
// u less than its cut. It is by 1 + 2^-30, which fits in no float: short codes each take a factor
// of that, and long ones need one more multiply-add.
#pragma once

#include "cuda/kernels/frame.h"
#include "cuda/kernels/wide_decoder.h"

namespace mmaemu::kernels {

template <int Block, class Elements, class Shape>
class Wide {
 public:
  using Tile = Shape;
  using Codes = Elements;
  using Sums = typename Tile::template Each<float>;
  static constexpr int block = Block;
  static constexpr int group = 1;
  static constexpr int depth = Block > 32 ? Block : 32;
  static constexpr int span = 1;
  static constexpr int code_bytes = Codes::bytes;

  using Stage = kernels::Stage<depth, Tile::lines>;
  struct Lasting {
    Range ranges[2][Tile::lines];
  };

  Wide(const Product& product, Stage& stage, Lasting& lasting)
      : term_bits_(product.gemm.term_bits), stage_(stage), lasting_(lasting), decoder_(product) {}

  void fetch(unsigned k, unsigned count) { decoder_.fetch(k, count); }
  void share(const Course& /*course*/, unsigned /*index*/) { decoder_.store(stage_); }

  template <class FetchNext>
  void multiply(int /*stage*/, Sums& c, FetchNext fetch_next) const {
    fetch_next();
    // Unrolled, many short blocks would make the compiler spill.
    constexpr int unrolled = Block < 16 ? Block : depth;
    MMAEMU_ROLLED
    for (int first = 0; first < depth; first += unrolled) {
      MMAEMU_UNROLL
      for (int offset = 0; offset < unrolled; offset += Block) step(first + offset, c);
    }
  }

  /// The sum makes +0 of -0.
  static float start_from(float c) { return c + 0.0F; }

  void report() const { decoder_.report(lasting_.ranges); }

  /// Nudged operands must be exact. Products must be multiples of the least float, since u is never
  /// less, and 2^31 of them must leave room for the high part.
  [[nodiscard]] Verdict judge(int i, int j, float start) const {
    const auto& [first, second] = lasting_.ranges;
    const Range a = first[i].with(second[i]);
    const Range b = first[Tile::rows + j].with(second[Tile::rows + j]);
    const Range both = a.with(b);
    if (both.top > Range::beyond) return Verdict::not_a_number;
    const bool is_ordinary = both.top <= 125 && both.last_place >= -119 && a.top + b.top <= 80 &&
                             a.last_place + b.last_place >= -149 &&
                             __builtin_fabsf(start) < 0x1p110F;
    return is_ordinary ? Verdict::summed : Verdict::needs_plain;
  }

 private:
  static constexpr float tiny = 0x1p-30F;

  /// `small` is the nudge of `a`, unless a and b have theirs.
  template <bool IsNudged>
  static void add_product(float a, float small, float b, float& high, float& low) {
    const float before = high;
    high = detail::fused(a, b, high);
    const float rest = IsNudged ? fma_down(a, b, before - high)
                                : fma_down(small, b, detail::fused(a, b, before - high));
    low = add_toward_zero(low, rest);
  }

  void step(int first, Sums& c) const {
    const Factors<Tile, Stage, Stage> factors{stage_, Tile::row(), stage_,
                                              Tile::rows + Tile::column()};
    typename Tile::template Each<unsigned> field;
    factors.template find_exponents<Block>(first, field);
    // At which u is the least float.
    const unsigned least_field = (exponents_offset + term_bits_ - 149 + 127) << 16;

    // From 2^E to 1.5 * 2^(E + 10), and to 1.5 * 2^(E + 23 - F).
    constexpr unsigned to_high = 10U << 23 | 1U << 22;
    const unsigned to_low = static_cast<unsigned>(23 - term_bits_) << 23 | 1U << 22;
    Sums high;
    Sums low;
    Tile::for_each_output([&](int i, int j) {
      field[i][j] = largest_field(most(field[i][j], least_field) << 7, c[i][j]);
      high[i][j] = float_of(field[i][j] + to_high);
      low[i][j] = float_of(field[i][j] + to_low +
                           factors.template count_negatives<Block>(first, i, j, c[i][j]));
      add_product<false>(1, tiny, c[i][j], high[i][j], low[i][j]);
    });

    MMAEMU_UNROLL
    for (int k = 0; k < Block; ++k) {
      Tile::for_each_output([&](int i, int j) {
        const float a = stage_.values[first + k][factors.a_line + i];
        add_product<Codes::are_short>(a, a * tiny, stage_.values[first + k][factors.b_line + j],
                                      high[i][j], low[i][j]);
      });
    }

    Tile::for_each_output([&](int i, int j) {
      c[i][j] = add_toward_zero(high[i][j] - float_of(field[i][j] + to_high),
                                low[i][j] - float_of(field[i][j] + to_low));
    });
  }

  int term_bits_;
  Stage& stage_;
  Lasting& lasting_;
  WideDecoder<Tile, Codes, depth> decoder_;
};

}  // namespace mmaemu::kernels
