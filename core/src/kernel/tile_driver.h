// The one-thread driver of the tuned kernels: it walks the K schedule over one tile of the output.
#pragma once

#include <memory>
#include <vector>

#include "kernel/micro_kernel.h"
#include "kernel/tile.h"

namespace mmaemu::detail {

/// Its memory depends on the tile's shape alone. Needs DefaultFloatMode.
class TileDriver {
 public:
  /// The largest tile that is worth using.
  static constexpr TileShape best_tile{192, 2048};

  TileDriver(const Gemm& gemm, const MicroKernel& kernel, TileShape largest);

  void run(const Tile& tile, const Heartbeat& heartbeat);

 private:
  template <class T>
  T* reserve(std::size_t count);

  void start_sums(float* sums) const;
  void sum_split(const Split& split, float* sums, const Heartbeat& heartbeat);
  void pack_a();
  void multiply_panel(int panel_index, const Split& split, float* sums);
  void add_scaled_chains(int panel_index, std::size_t slab_index, const float* chains, float* sums);
  /// Puts the columns in order, and adds the NaN and Inf that packing left out from a range of K.
  void sort_and_complete(int panel_index, float* sums, std::int64_t begin, std::int64_t end);
  void finish_panel(int panel_index, float* totals);

  [[nodiscard]] Slab slab_at(const Split& split, std::int64_t begin) const;
  [[nodiscard]] Panel panel(int index) const;
  [[nodiscard]] int panels() const;
  [[nodiscard]] std::size_t packed_slab_bytes() const;
  [[nodiscard]] std::size_t panel_floats() const;
  [[nodiscard]] std::size_t tile_floats() const;
  [[nodiscard]] float* panel_in(float* tile, int index) const;

  Gemm gemm_;
  MicroKernel kernel_;
  Unit unit_;  ///< these two are the plan's, but count the gaps of sparse A
  Schedule schedule_;
  bool is_blockwise_;
  bool sorts_chains_;  ///< each chain meets scales or c, so the sums' columns are always in order
  Tile tile_{};
  int slab_size_;
  int slabs_per_pass_;
  std::vector<Slab> pass_;  ///< the slabs of A that are packed now
  std::vector<bool> non_finite_rows_;
  std::vector<bool> non_finite_panels_;

  std::vector<std::shared_ptr<std::byte>> memory_;
  std::byte* packed_a_ = nullptr;  ///< [slab][row]
  std::byte* packed_b_ = nullptr;
  /// One panel, or the tile if a chain outlasts a slab. It is also scratch space for output codes.
  float* chains_ = nullptr;
  float* row_scales_ = nullptr;     ///< [slab][row] for block-wise sums, and at last the epilogue's
  float* column_scales_ = nullptr;  ///< of one panel, as are the biases
  float* biases_ = nullptr;
  // Each of these is a whole tile: [panel][row][column in the panel].
  float* totals_ = nullptr;
  float* partials_ = nullptr;
  float* paired_partials_ = nullptr;
};

}  // namespace mmaemu::detail
