// cuda:tiled and cuda:tensor, for the FP8 units of at most 13 bits. They differ in how they find E.
//
// With u = 2^(E-F), a sum starts in the middle of the binade whose last place is u, and each
// multiply-add rounds toward zero, so it adds the floor of its product. The nudge of A and c lifts
// no term to the next multiple of u, but it makes every negative one inexact. Floor and cut then
// differ by u for just the negative terms, which a population count finds.
#pragma once

#include "cuda/kernels/decoder.h"

namespace mmaemu::kernels {

template <int Block, class Tile, bool Tensor>
class TiledThread {
 public:
  explicit TiledThread(const Arguments& gemm)
      : gemm_(gemm),
        shared_(*static_cast<Shared*>(shared_memory())),
        first_row_(1LL * (block_index() / tiles_across(gemm)) * Tile::rows),
        first_column_(1LL * (block_index() % tiles_across(gemm)) * Tile::columns),
        decoder_(gemm, first_row_, first_column_) {}

  void run() {
    for (unsigned code = thread_index(); code < 256; code += Tile::threads) {
      shared_.tables[0][code] = decode<Tensor>(code, gemm_.a.encoding, true);
      shared_.tables[1][code] = decode<Tensor>(code, gemm_.b.encoding, false);
    }
    const Walk& walk = gemm_.walk;
    for (int turn = 0; turn < 2 * walk.addends(); ++turn) {
      const int split = walk.split_of(turn / 2, turn % 2);
      if (split < 0) continue;
      sum_split(split);
      if (walk.splits > 1) add_to_total(turn / 2, turn % 2);
    }
    write_tile();
  }

 private:
  using Shared = typename Tile::Shared;
  static constexpr int rows = Tile::thread_rows;
  static constexpr int columns = Tile::thread_columns;
  static constexpr unsigned exponent_field = 0x7F800000;

  static unsigned tiles_across(const Arguments& gemm) {
    return static_cast<unsigned>((gemm.b.count + Tile::columns - 1) / Tile::columns);
  }

  template <class Visit>
  static void for_each_output(Visit visit) {
    MMAEMU_UNROLL
    for (int i = 0; i < rows; ++i) {
      MMAEMU_UNROLL
      for (int j = 0; j < columns; ++j) visit(i, j);
    }
  }

  /// The largest product's exponent, as a float's field. It is below any c's if all are zero.
  void find_exponents(int first, unsigned (&top)[rows][columns]) const {
    for_each_output([&](int i, int j) { top[i][j] = 0; });
    MMAEMU_UNROLL
    for (int pair = first / 2; pair < (first + Block) / 2; ++pair) {
      const unsigned* halves = shared_.stage.exponents[pair];
      for_each_output([&](int i, int j) {
        top[i][j] = add_and_max_halves(halves[a_line_ + i], halves[b_line_ + j], top[i][j]);
      });
    }
    for_each_output(
        [&](int i, int j) { top[i][j] = most(top[i][j] << 16, top[i][j]) & exponent_field; });
  }

  /// The same from a sum of 2^(8 * exponent - 15): 32 terms cannot carry into the next power of
  /// 256. If all are zero it gives 2^-14, under which a cut of 13 bits takes nothing from an e4m3
  /// sum.
  void find_exponents_on_tensor_cores(int first, unsigned (&top)[rows][columns]) const {
    // Row g + 8h of mma (m, n) is this thread's row 2m + h, and its columns lie likewise.
    const int b_line = b_line_ - lane_ % 4 * columns + lane_ / 8 * columns + lane_ / 4 % 2;
    float sums[rows / 2][columns / 2][4] = {};
    MMAEMU_UNROLL
    for (int pair = first / 2; pair < (first + Block) / 2; pair += 8) {
      const unsigned* low = shared_.stage.exponents[pair + lane_ % 4];
      const unsigned* high = shared_.stage.exponents[pair + lane_ % 4 + 4];
      for_each_output([&](int i, int j) {
        if (i % 2 != 0 || j % 2 != 0) return;
        const unsigned a[] = {low[a_line_ + i], low[a_line_ + i + 1], high[a_line_ + i],
                              high[a_line_ + i + 1]};
        const unsigned b[] = {low[b_line + j], high[b_line + j]};
        mma_bf16(sums[i / 2][j / 2], a, b);
      });
    }
    for_each_output([&](int i, int j) {
      top[i][j] =
          ((bits_of(sums[i / 2][j / 2][i % 2 * 2 + j % 2]) >> 3) & exponent_field) + (113U << 23);
    });
  }

  void step(int first) {
    const typename Tile::Stage& stage = shared_.stage;
    unsigned start[rows][columns];
    if constexpr (Tensor) {
      find_exponents_on_tensor_cores(first, start);
    } else {
      find_exponents(first, start);
    }

    // From 2^E to 1.5 * 2^(E + 23 - F).
    const unsigned to_middle = static_cast<unsigned>(23 - gemm_.term_bits) << 23 | 1U << 22;
    const unsigned in_block = ~0U << (stage_depth - Block) >> first;
    for_each_output([&](int i, int j) {
      const unsigned c = bits_of(c_[i][j]);
      const unsigned negatives = (stage.negative[a_line_ + i] ^ stage.negative[b_line_ + j]) &
                                 (stage.nonzero[a_line_ + i] & in_block) &
                                 stage.nonzero[b_line_ + j];
      start[i][j] = most(start[i][j], c & exponent_field) + to_middle;
      c_[i][j] = fma_toward_zero(c_[i][j], nudge,
                                 float_of(start[i][j] + population(negatives) + (c >> 31)));
    });

    MMAEMU_UNROLL
    for (int k = first; k < first + Block; ++k) {
      const float* values = stage.values[k];
      for_each_output([&](int i, int j) {
        c_[i][j] = fma_toward_zero(values[a_line_ + i], values[b_line_ + j], c_[i][j]);
      });
    }

    const unsigned kept = ~0U << (23 - gemm_.result_bits);
    for_each_output([&](int i, int j) {
      c_[i][j] = float_of(bits_of(c_[i][j] - float_of(start[i][j])) & kept);
    });
  }

  /// Into partial_. A tile of K and a chunk are both whole stages.
  void sum_split(int split) {
    const Walk& walk = gemm_.walk;
    const unsigned size = walk.size_of(split);
    for_each_output([&](int i, int j) { c_[i][j] = partial_[i][j] = 0; });
    if (size > 0) decoder_.fetch(walk.k_of(split, 0), size);
    unsigned chain_end = walk.chunk;
    for (unsigned next = stage_depth; next < size + stage_depth; next += stage_depth) {
      barrier();
      decoder_.store(shared_);
      barrier();
      if (next < size) decoder_.fetch(walk.k_of(split, next), size - next);
      MMAEMU_UNROLL
      for (int first = 0; first < stage_depth; first += Block) step(first);
      if (next != chain_end && next < size) continue;
      chain_end += walk.chunk;
      for_each_output([&](int i, int j) {
        partial_[i][j] += c_[i][j];
        c_[i][j] = 0;
      });
    }
  }

  /// Leaves the total so far in partial_. Each thread has places of its own in the sums.
  void add_to_total(int addend, int member) {
    auto& sums = *reinterpret_cast<typename Tile::SplitSums*>(&shared_ + 1);
    const bool awaits_pair = member == 0 && gemm_.walk.split_of(addend, 1) >= 0;
    for_each_output([&](int i, int j) {
      float& total = sums.total[i * columns + j][thread_index()];
      float& first_of_pair = sums.first_of_pair[i * columns + j][thread_index()];
      float& partial = partial_[i][j];
      if (awaits_pair) {
        first_of_pair = partial;
        return;
      }
      if (member == 1) partial = first_of_pair + partial;
      if (addend > 0) partial = total + partial;
      total = partial;
    });
  }

  /// FP8 sums cannot overflow, so the codes alone say what an output with NaN or Inf is.
  [[nodiscard]] unsigned non_finite_terms(long long row, long long column,
                                          const LineFacts& line) const {
    unsigned found = (line.flags & Decoded::is_nan) != 0 ? not_a_number : 0U;
    const unsigned end = least(line.last_k + stage_depth, gemm_.walk.k);
    for (unsigned k = line.first_k; k < end && found != not_a_number; ++k) {
      found |= multiply(unpack(gemm_.a.code(row, k), gemm_.a.encoding),
                        unpack(gemm_.b.code(column, k), gemm_.b.encoding))
                   .non_finite;
    }
    return found;
  }

  /// Through shared memory, so that neighbouring threads write neighbouring outputs.
  void write_tile() {
    barrier();
    decoder_.report(shared_);
    for_each_output([&](int i, int j) {
      shared_.accumulators[a_line_ + i][b_line_ - Tile::rows + j] = partial_[i][j];
    });
    barrier();
    for (unsigned index = thread_index(); index < Tile::rows * Tile::columns;
         index += Tile::threads) {
      const unsigned i = index / Tile::columns;
      const unsigned j = index % Tile::columns;
      const long long row = first_row_ + i;
      const long long column = first_column_ + j;
      if (row >= gemm_.a.count || column >= gemm_.b.count) continue;
      const unsigned non_finite = non_finite_terms(row, column, shared_.line_facts[i]) |
                                  non_finite_terms(row, column, shared_.line_facts[Tile::rows + j]);
      write_output(gemm_, row, column,
                   non_finite == 0 ? shared_.accumulators[i][j] : value_of(non_finite));
    }
  }

  static constexpr int warps_across = Tile::columns / (4 * columns);

  const Arguments& gemm_;
  Shared& shared_;
  long long first_row_;
  long long first_column_;
  LineDecoder<Tile> decoder_;
  int lane_ = static_cast<int>(thread_index() % 32);
  /// Where this thread's rows and columns start among the tile's lines.
  int a_line_ =
      static_cast<int>(thread_index() / 32 / warps_across * 8 + thread_index() % 32 / 4) * rows;
  int b_line_ =
      Tile::rows +
      static_cast<int>(thread_index() / 32 % warps_across * 4 + thread_index() % 4) * columns;
  float c_[rows][columns] = {};
  float partial_[rows][columns] = {};
};

template <int Block, class Tile>
void tiled(const Arguments& gemm) {
  TiledThread<Block, Tile, false>(gemm).run();
}

template <int Block, class Tile>
void tensor(const Arguments& gemm) {
  TiledThread<Block, Tile, true>(gemm).run();
}

}  // namespace mmaemu::kernels
