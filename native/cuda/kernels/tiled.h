// cuda:tiled and cuda:tensor, for the FP8 units of at most 13 bits. They differ in how they find E.
//
// With u = 2^(E-F), a sum starts in the middle of the binade whose last place is u, and each
// multiply-add rounds toward zero, so it adds the floor of its product. The nudge of A and c lifts
// no term to the next multiple of u, but it makes every negative one inexact. Floor and cut then
// differ by u for just the negative terms, which a population count finds.
#pragma once

#include "cuda/kernels/decoder.h"
#include "cuda/kernels/frame.h"

namespace mmaemu::kernels {

template <int Block, class Shape, bool Tensor = false>
class Tiled {
 public:
  using Tile = Shape;
  using Sums = typename Tile::template Each<float>;
  static constexpr int block = Block;
  static constexpr int group = 1;
  static constexpr int depth = fp8_depth;
  static constexpr int code_bytes = 1;
  /// A thread that has a column to itself decodes it into registers. Only A is then shared, and so
  /// many stages of it that each thread decodes one row of one.
  static constexpr bool owns_column = Tile::thread_rows == Tile::rows;
  static constexpr int span = owns_column ? Tile::threads / Tile::rows : 1;
  static constexpr int shared_lines = owns_column ? Tile::rows : Tile::lines;
  static_assert(shared_lines <= Tile::threads);

  using Stage = kernels::Stage<depth, shared_lines>[span];
  struct Lasting {
    Decoded tables[2][256];
    unsigned row_facts[Tile::rows][span];
    unsigned column_facts[Tile::columns];
  };

  Tiled(const Product& product, Stage& stages, Lasting& lasting)
      : product_(product),
        stages_(stages),
        lasting_(lasting),
        strip_(strip_at<Tile, 1, depth>(product, place(), place() < Tile::lines)) {
    for (unsigned code = thread_index(); code < 256; code += Tile::threads) {
      lasting.tables[0][code] = decode<Tensor>(code, product.encoding(Slot::a), true);
      lasting.tables[1][code] = decode<Tensor>(code, product.encoding(Slot::b), false);
    }
  }

  void fetch(unsigned k, unsigned count) { strip_.fetch(k, static_cast<int>(count)); }

  void share(const Course& course, unsigned index) {
    if constexpr (owns_column) {
      const unsigned stage = thread_index() / Tile::rows;
      index += stage * depth;
      if (index >= course.size) return;
      Fp8Strip row(product_, true, thread_index() % Tile::rows);
      row.fetch(product_.gemm.walk.k_of(course.split, index),
                static_cast<int>(course.count(index, depth)));
      row_facts_ |=
          decode_strip(row, lasting_.tables[0], stages_[stage], thread_index() % Tile::rows);
    } else if (place() < Tile::lines) {
      facts_ |= decode_strip(strip_, lasting_.tables[strip_.is_a ? 0 : 1], stages_[0], place());
    }
  }

  template <class FetchNext>
  void multiply(int stage, Sums& c, FetchNext fetch_next) {
    if constexpr (owns_column) {
      kernels::Stage<depth, 1> column;
      facts_ |= decode_strip(strip_, lasting_.tables[1], column, 0);
      fetch_next();
      run_blocks(stages_[stage], column, 0, c);
    } else {
      fetch_next();
      run_blocks(stages_[0], stages_[0], Tile::rows + Tile::column(), c);
    }
  }

  /// The first step cuts at least this much, and the nudge needs the room. The sum makes +0 of -0.
  static float start_from(float c) { return float_of(bits_of(c) & ~0U << 10) + 0.0F; }

  void report() const {
    if constexpr (owns_column)
      lasting_.row_facts[thread_index() % Tile::rows][thread_index() / Tile::rows] = row_facts_;
    if (place() < Tile::lines)
      (strip_.is_a ? lasting_.row_facts[place()][0] : lasting_.column_facts[place() - Tile::rows]) =
          facts_;
  }

  /// Sums of finite FP8 products stay far inside fp32's range, and above any floor.
  [[nodiscard]] Verdict judge(int i, int j, float start) const {
    unsigned facts = lasting_.column_facts[j];
    for (const unsigned each : lasting_.row_facts[i]) facts |= each;
    if ((facts & Decoded::is_nan) != 0) return Verdict::not_a_number;
    const float size = start < 0 ? -start : start;
    const bool is_ordinary = size == 0 || (size >= 0x1p-32F && size < 0x1p100F);
    return (facts & Decoded::is_infinite) == 0 && is_ordinary ? Verdict::summed
                                                              : Verdict::needs_plain;
  }

 private:
  using Fields = typename Tile::template Each<unsigned>;

  /// Among the tile's lines, the one that this thread decodes at each stage.
  static unsigned place() { return thread_index() + (owns_column ? Tile::rows : 0); }

  /// E from a sum of 2^(8 * exponent - 15): 32 terms cannot carry into the next power of 256. If
  /// all are zero it gives 2^-14, under which a cut of 13 bits takes nothing from an e4m3 sum.
  void find_exponents_on_tensor_cores(int first, Fields& top) const {
    // Row g + 8h of mma (m, n) is this thread's row 2m + h, and its columns lie likewise.
    constexpr int columns = Tile::thread_columns;
    const auto lane = static_cast<int>(thread_index() % 32);
    const int a_line = Tile::row();
    const int b_line = Tile::rows + Tile::column() + (lane / 8 - lane % 4) * columns + lane / 4 % 2;
    float sums[Tile::thread_rows / 2][columns / 2][4] = {};
    MMAEMU_UNROLL
    for (int pair = first / 2; pair < (first + Block) / 2; pair += 8) {
      const unsigned* low = stages_[0].exponents[pair + lane % 4];
      const unsigned* high = stages_[0].exponents[pair + lane % 4 + 4];
      Tile::for_each_output([&](int i, int j) {
        if (i % 2 != 0 || j % 2 != 0) return;
        const unsigned a[] = {low[a_line + i], low[a_line + i + 1], high[a_line + i],
                              high[a_line + i + 1]};
        const unsigned b[] = {low[b_line + j], high[b_line + j]};
        mma_bf16(sums[i / 2][j / 2], a, b);
      });
    }
    Tile::for_each_output([&](int i, int j) {
      top[i][j] = (bits_of(sums[i / 2][j / 2][i % 2 * 2 + j % 2]) >> 3) + (113U << 23);
    });
  }

  template <class StageA, class StageB>
  void run_blocks(const StageA& a, const StageB& b, int b_line, Sums& c) const {
    MMAEMU_UNROLL
    for (int first = 0; first < depth; first += Block)
      step(Factors<Tile, StageA, StageB>{a, Tile::row(), b, b_line}, first, c);
  }

  template <class Both>
  void step(const Both& factors, int first, Sums& c) const {
    // The largest product's exponent, as a float's field. It is below any c's if all are zero.
    Fields start;
    if constexpr (Tensor) {
      find_exponents_on_tensor_cores(first, start);
    } else {
      factors.template find_exponents<Block>(first, start);
    }

    // From 2^E to 1.5 * 2^(E + 23 - F).
    const unsigned to_middle = static_cast<unsigned>(23 - product_.gemm.term_bits) << 23 | 1U << 22;
    Tile::for_each_output([&](int i, int j) {
      start[i][j] = largest_field(start[i][j], c[i][j]) + to_middle;
      const unsigned negatives = factors.template count_negatives<Block>(first, i, j, c[i][j]);
      c[i][j] = fma_toward_zero(c[i][j], nudge, float_of(start[i][j] + negatives));
    });

    MMAEMU_UNROLL
    for (int k = first; k < first + Block; ++k) {
      Tile::for_each_output([&](int i, int j) {
        c[i][j] = fma_toward_zero(factors.a.values[k][factors.a_line + i],
                                  factors.b.values[k][factors.b_line + j], c[i][j]);
      });
    }

    const unsigned kept = ~0U << (23 - product_.gemm.result_bits);
    Tile::for_each_output(
        [&](int i, int j) { c[i][j] = float_of(bits_of(c[i][j] - float_of(start[i][j])) & kept); });
  }

  const Product& product_;
  Stage& stages_;
  Lasting& lasting_;
  Fp8Strip strip_;
  unsigned facts_ = 0;      ///< of all that strip_ has had
  unsigned row_facts_ = 0;  ///< of the rows that it has decoded beside that
};

template <int Block, class Tile>
using TensorTiled = Tiled<Block, Tile, true>;

}  // namespace mmaemu::kernels
