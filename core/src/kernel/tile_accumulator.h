// Runs one split of K over one tile of the output, on a tuned kernel, and gives raw accumulators.
#pragma once

#include <memory>
#include <vector>

#include "kernel/micro_kernel.h"
#include "kernel/tile.h"
#include "numerics/float_mode.h"
#include "support/memory.h"

namespace mmaemu::detail {

/// A tile's sums are [panel][row][column in the panel].
struct PanelledTile : Tile {
  int width;  ///< of a panel

  [[nodiscard]] int panels() const { return static_cast<int>(divide_up(columns, width)); }
  [[nodiscard]] Panel panel(int index) const {
    return {column + index * width, std::min(width, columns - index * width)};
  }
  [[nodiscard]] std::size_t panel_floats() const { return static_cast<std::size_t>(rows) * width; }
  [[nodiscard]] std::size_t floats() const { return panels() * panel_floats(); }
  [[nodiscard]] float* panel_in(float* sums, int index) const {
    return sums + index * panel_floats();
  }
  /// Some of a row's sums, from the tile's column `first` on. The panels must be complete.
  void copy_row(float* sums, int own_row, int first, int count, float* to) const {
    for (int done = 0; done < count;) {
      const int place = (first + done) % width;
      const int run = std::min(width - place, count - done);
      std::copy_n(panel_in(sums, (first + done) / width) + std::ptrdiff_t{own_row} * width + place,
                  run, to + done);
      done += run;
    }
  }
};

/// Aligned buffers, which last as long as it does.
class Scratch {
 public:
  template <class T>
  T* reserve(std::size_t count) {
    return reinterpret_cast<T*>(buffers_.emplace_back(allocate(count * sizeof(T))).get());
  }

 private:
  std::vector<std::shared_ptr<std::byte>> buffers_;
};

/// It borrows its arguments, and its memory depends on the largest tile alone. Needs
/// DefaultFloatMode.
class TileAccumulator {
 public:
  TileAccumulator(const Gemm& gemm, const MicroKernel& kernel, const PanelledTile& largest);

  void start(const PanelledTile& tile);
  /// These sums can be added to each other, but are not whole until complete().
  void sum_split(int index, float* sums, const Heartbeat& heartbeat);
  /// The same for one fast chain over the first `depth` elements of K. Unless it restarts, it goes
  /// on from `sums`, for which the plan must have c.
  void run_chain(std::int64_t depth, bool restarts, float* sums, const Heartbeat& heartbeat);
  /// Makes one panel of the sum of all splits its outputs' accumulators, with the columns in order.
  void complete(int panel_index, float* sums);

 private:
  void start_sums(float* sums) const;
  void add_split(const Split& split, bool goes_on, float* sums, const Heartbeat& heartbeat);
  void pack_a();
  void multiply_panel(int panel_index, const Split& split, bool goes_on, float* sums,
                      std::optional<RoundTowardZero>& rounding);
  void add_scaled_chains(int panel_index, std::size_t slab_index, const float* chains, float* sums);
  /// Puts the columns in order, and adds the NaN and Inf that packing left out from a range of K.
  void sort_and_complete(int panel_index, float* sums, std::int64_t begin, std::int64_t end);

  [[nodiscard]] Slab slab_at(const Split& split, std::int64_t begin) const;
  [[nodiscard]] std::size_t packed_slab_bytes() const;

  const Gemm& gemm_;
  const MicroKernel& kernel_;
  Unit unit_;  ///< these two are the plan's, but count the gaps of sparse A
  Schedule schedule_;
  bool is_blockwise_;
  /// Each chain meets scales or c, or can be -0, so it is added to sums with columns in order.
  bool sorts_chains_;
  PanelledTile tile_;
  int slab_size_;
  int slabs_per_pass_;
  std::vector<Slab> pass_;  ///< the slabs of A that are packed now
  std::vector<bool> non_finite_rows_;
  std::vector<bool> non_finite_panels_;

  Scratch scratch_;
  std::byte* packed_a_ = nullptr;  ///< [slab][row]
  std::byte* packed_b_ = nullptr;
  float* chains_ = nullptr;         ///< one panel, or the tile if a chain outlasts a slab
  float* row_scales_ = nullptr;     ///< [slab][row], for block-wise sums
  float* column_scales_ = nullptr;  ///< of one panel
};

}  // namespace mmaemu::detail
