// The one-thread driver of the tuned kernel: it walks the K schedule over one tile of the output.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/micro_kernel.h"
#include "kernel/tile.h"

namespace mmaemu::detail {

/// What the tuned kernel lacks for this plan, if anything.
std::optional<std::string> tuned_kernel_lacks(const Plan& plan);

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

  void sum_split(int split_index, float* sums, const Heartbeat& heartbeat);
  void pack_a();
  void multiply_panel(int panel_index, bool first_pass, float* sums);
  void finish_panel(int panel_index, float* totals);

  [[nodiscard]] Panel panel(int index) const;
  [[nodiscard]] int panels() const;
  [[nodiscard]] std::size_t packed_slab_bytes() const;
  [[nodiscard]] std::size_t panel_floats() const;

  Gemm gemm_;
  MicroKernel kernel_;
  Tile tile_{};
  int slab_size_;
  int slabs_per_pass_;
  std::vector<Slab> pass_;  ///< the slabs of A that are packed now
  std::vector<bool> non_finite_rows_;
  std::vector<bool> non_finite_panels_;

  std::vector<std::shared_ptr<std::byte>> memory_;
  std::byte* packed_a_ = nullptr;  ///< [slab][row]
  std::byte* packed_b_ = nullptr;
  float* chains_ = nullptr;  ///< one panel; also scratch space for its output codes
  // Each of these is a whole tile: [panel][row][column in the panel].
  float* totals_ = nullptr;
  float* partials_ = nullptr;
  float* paired_partials_ = nullptr;
};

}  // namespace mmaemu::detail
