// What the tuned kernels share: a tile's way along K, its merges and its outputs.
//
// An engine does the arithmetic, `depth` elements of K at a time. It has
//   block, group, code_bytes  the plans that it is made for
//   Tile, Stage, Lasting      its shape, and its shared memory while it sums and for good
//   fetch(k, count)           starts the loads of the next stage
//   share(course, index)      decodes `span` stages into shared memory
//   multiply(stage, c, next)  adds one to the chains, and calls next() once it may fetch again
//   start_from(c)             what a chain starts from, in place of c
//   report(), judge()         whether an output's data was beyond its method
#pragma once

#include "cuda/kernels/plain.h"
#include "cuda/kernels/tile.h"

namespace mmaemu::kernels {

enum class Verdict { summed, not_a_number, needs_plain };

template <class Engine>
struct alignas(16) TileMemory {
  using Outputs = float[Engine::Tile::rows * Engine::Tile::columns];

  union {
    typename Engine::Stage stage;
    Outputs sums;
  };
  typename Engine::Lasting lasting;

  /// It follows only if there is more than one sum.
  struct Merging {
    Outputs total;
    Outputs first_of_pair;
  };
};

template <class Engine>
class TileThread {
 public:
  explicit TileThread(const Product& product)
      : product_(product),
        walk_(product.gemm.walk),
        shared_(*static_cast<TileMemory<Engine>*>(shared_memory())),
        engine_(product, shared_.stage, shared_.lasting) {}

  void run() {
    for (int turn = 0; turn < 2 * walk_.addends(); ++turn) {
      const Course course = walk_.course(turn / 2, turn % 2);
      if (course.split < 0) continue;
      sum_course(may_reorder ? course : Course{course.split, 0, course.size, 0, false});
      if (!walk_.is_one_sum()) merge(turn / 2, turn % 2);
    }
    write_outputs();
  }

 private:
  using Tile = typename Engine::Tile;
  static constexpr unsigned outputs = Tile::rows * Tile::columns;
  /// Only FP8 has block-wise scales, and only 16 bits have other orders of K.
  static constexpr bool may_scale_chains = Engine::code_bytes == 1 && Engine::group == 1;
  static constexpr bool may_reorder = Engine::code_bytes == 2;

  [[nodiscard]] auto& merging() const {
    return *reinterpret_cast<typename TileMemory<Engine>::Merging*>(&shared_ + 1);
  }

  /// Past the product's edge, these repeat its last line.
  [[nodiscard]] unsigned row(int i) const {
    return least(product_.first_row + Tile::row() + i, product_.rows() - 1);
  }
  [[nodiscard]] unsigned column(int j) const {
    return least(product_.first_column + Tile::column() + j, product_.gemm.columns - 1);
  }

  void fetch(const Course& course, unsigned index) {
    if (index < course.size)
      engine_.fetch(walk_.k_of(course.split, index), course.count(index, Engine::depth));
  }

  /// Returns the index after it. A tile of K and a chunk are both whole stages.
  unsigned run_chain(const Course& course, unsigned index) {
    const unsigned end = walk_.chain_end(course, index);
    do {
      barrier();
      engine_.share(course, index);
      barrier();
      int stage = 0;
      MMAEMU_ROLLED
      do {
        index = course.next(index, Engine::depth);
        engine_.multiply(stage, c_, [&] { fetch(course, index); });
      } while (++stage < Engine::span && index < end);
    } while (index < end);
    return index;
  }

  void add_scaled_chain(unsigned scale) {
    float x[Tile::thread_rows];
    float w[Tile::thread_columns];
    Tile::for_each_output([&](int i, int j) {
      if (j == 0) x[i] = product_.value(Slot::block_scales_a, row(i), scale, 1);
      if (i == 0) w[j] = product_.value(Slot::block_scales_b, column(j), scale, 1);
      sum_[i][j] =
          detail::add_scaled_chain(sum_[i][j], c_[i][j], x[i], w[j], product_.gemm.scales_in_turn);
    });
  }

  /// Into shared memory, from where neighbouring threads take neighbouring outputs.
  void sum_course(const Course& course) {
    const bool is_fast = walk_.chunk == 0;
    Tile::for_each_output([&](int i, int j) {
      sum_[i][j] = product_.gemm.has(Slot::c) ? start(row(i), column(j)) : 0;
    });
    fetch(course, course.first);
    for (unsigned index = course.first; index < course.size;) {
      const unsigned begin = index;
      Tile::for_each_output(
          [&](int i, int j) { c_[i][j] = is_fast ? Engine::start_from(sum_[i][j]) : 0; });
      index = run_chain(course, index);
      if (may_scale_chains && product_.scales_chains()) {
        add_scaled_chain(begin / walk_.chunk);
      } else {
        Tile::for_each_output(
            [&](int i, int j) { sum_[i][j] = is_fast ? c_[i][j] : sum_[i][j] + c_[i][j]; });
      }
    }
    barrier();
    engine_.report();
    Tile::for_each_output([&](int i, int j) {
      shared_.sums[(Tile::row() + i) * Tile::columns + Tile::column() + j] = sum_[i][j];
    });
    barrier();
  }

  [[nodiscard]] float start(unsigned row, unsigned column) const {
    return *reinterpret_cast<const float*>(product_.address(Slot::c, row, column));
  }

  void merge(int addend, int member) {
    const bool awaits_pair = member == 0 && walk_.course(addend, 1).split >= 0;
    auto& [total, first_of_pair] = merging();
    MMAEMU_ROLLED
    for (unsigned index = thread_index(); index < outputs; index += Tile::threads) {
      const float sum = (member == 1 ? first_of_pair[index] : -0.0F) + shared_.sums[index];
      if (awaits_pair) {
        first_of_pair[index] = sum;
      } else {
        total[index] = product_.merged(addend > 0 ? total[index] : -0.0F, sum);
      }
    }
  }

  void write_outputs() const {
    const bool has_start = product_.gemm.has(Slot::c) && walk_.chunk == 0;
    const float* totals = walk_.is_one_sum() ? shared_.sums : merging().total;
    MMAEMU_ROLLED
    for (unsigned index = thread_index(); index < outputs; index += Tile::threads) {
      const unsigned i = index / Tile::columns;
      const unsigned j = index % Tile::columns;
      const unsigned row = product_.first_row + i;
      const unsigned column = product_.first_column + j;
      if (!product_.has_output(row, column)) continue;
      float accumulator = totals[index];
      const Verdict verdict = engine_.judge(i, j, has_start ? start(row, column) : 0);
      if (verdict == Verdict::not_a_number) accumulator = value_of(not_a_number);
      if (verdict == Verdict::needs_plain)
        accumulator = PlainOutput(product_, row, column).accumulator();
      product_.write_output(row, column, accumulator);
    }
  }

  const Product& product_;
  const Walk& walk_;
  TileMemory<Engine>& shared_;
  Engine engine_;
  typename Tile::template Each<float> c_ = {};
  typename Tile::template Each<float> sum_ = {};
};

template <class Engine>
void run_tile(const Arguments& gemm) {
  const Product product(gemm, Engine::Tile::rows, Engine::Tile::columns);
  TileThread<Engine>(product).run();
}

}  // namespace mmaemu::kernels
