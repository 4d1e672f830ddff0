// cuda:wide for NVFP4 and mxf4. A group's 16 products are summed as bytes, and a block then has
// only four terms and c, which take the step in integers.
#pragma once

#include "cuda/kernels/frame.h"
#include "cuda/kernels/strip.h"

namespace mmaemu::kernels {

template <class Shape>
class Groups {
 public:
  using Tile = Shape;
  using Sums = typename Tile::template Each<float>;
  static constexpr int block = 64;
  static constexpr int depth = block;
  static constexpr int span = 1;
  static constexpr int code_bytes = 1;
  static constexpr int group = 16;
  static constexpr int groups = block / group;

  struct Stage {
    struct alignas(16) Values {
      unsigned words[group / 4];  ///< twice each value, as a signed byte
    } values[groups][Tile::lines];
    struct alignas(16) Facts {
      unsigned nonzero;      ///< a bit for each product; none if the scale is zero
      unsigned significand;  ///< these three are the scale's
      int exponent;
      unsigned non_finite;
    } facts[groups][Tile::lines];
  };
  struct Lasting {};

  Groups(const Product& product, Stage& stage, Lasting& /*lasting*/)
      : product_(product), stage_(stage), strip_(product) {}

  void fetch(unsigned k, unsigned count) {
    const int left = strip_.fetch_half(k, count);
    MMAEMU_UNROLL
    for (int own = 0; own < 2; ++own) {
      const unsigned scale = (k + Half::first() + own * group) / product_.gemm.scale_block;
      scale_codes_[own] =
          own * group < left ? *product_.address(strip_.scale_slot(), strip_.line, scale) : 0;
    }
  }

  void share(const Course& /*course*/, unsigned /*index*/) {
    if (!Half::is_busy()) return;
    MMAEMU_UNROLL
    for (int own = 0; own < 2; ++own) {
      typename Stage::Values values{};
      unsigned nonzero = 0;
      MMAEMU_UNROLL
      for (int i = 0; i < group; ++i) {
        const unsigned code = strip_.from(own * group + i);
        const unsigned magnitude = 0xC8643210U >> (code & 7) * 4 & 15;
        values.words[i / 4] |= ((code & 8) != 0 ? (0 - magnitude) & 0xFF : magnitude) << i % 4 * 8;
        nonzero = shift_in(nonzero, 0 - magnitude, 1);
      }
      const Term scale = unpack(scale_codes_[own], product_.encoding(strip_.scale_slot()));
      const unsigned index = Half::first() / group + own;
      stage_.values[index][Half::place()] = values;
      stage_.facts[index][Half::place()] = {scale.significand != 0 ? nonzero : 0, scale.significand,
                                            scale.exponent, scale.non_finite};
    }
  }

  template <class FetchNext>
  void multiply(int /*stage*/, Sums& c, FetchNext fetch_next) const {
    fetch_next();
    Tile::for_each_output([&](int i, int j) {
      Term terms[groups];
      MMAEMU_UNROLL
      for (int index = 0; index < groups; ++index)
        terms[index] = term_of(index, Tile::row() + i, Tile::rows + Tile::column() + j);
      c[i][j] = block_step(product_.gemm, false, c[i][j], [&](auto visit) {
        MMAEMU_UNROLL
        for (const Term& term : terms) visit(term);
      });
    });
  }

  /// It takes any data.
  static float start_from(float c) { return c; }
  static void report() {}
  static Verdict judge(int /*i*/, int /*j*/, float /*start*/) { return Verdict::summed; }

 private:
  using Half = HalfStrip<Tile, 1, depth>;

  [[nodiscard]] Term term_of(int index, int a_line, int b_line) const {
    int sum = 0;
    MMAEMU_UNROLL
    for (int word = 0; word < group / 4; ++word) {
      sum = dot_signed_bytes(stage_.values[index][a_line].words[word],
                             stage_.values[index][b_line].words[word], sum);
    }
    const auto& a = stage_.facts[index][a_line];
    const auto& b = stage_.facts[index][b_line];
    return {static_cast<unsigned>(sum < 0 ? -sum : sum) * a.significand * b.significand,
            (a.nonzero & b.nonzero) != 0 ? a.exponent + b.exponent : Term::no_exponent,
            2 + 2 * product_.encoding(Slot::block_scales_a).fraction_bits, sum < 0,
            a.non_finite | b.non_finite};
  }

  const Product& product_;
  Stage& stage_;
  Half strip_;
  unsigned scale_codes_[2] = {};
};

}  // namespace mmaemu::kernels
