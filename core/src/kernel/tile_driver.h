// The one-thread driver of the tuned kernels: it merges the splits of one tile, and ends it with
// the epilogue.
#pragma once

#include "kernel/tile_accumulator.h"
#include "numerics/merge.h"

namespace mmaemu::detail {

/// It borrows its arguments, and its memory depends on the largest tile alone. Needs
/// DefaultFloatMode.
class TileDriver {
 public:
  TileDriver(const Gemm& gemm, const MicroKernel& kernel, TileShape largest);

  void run(const Tile& tile, const Heartbeat& heartbeat);

 private:
  void finish_panel(int index, float* accumulators);

  const Gemm& gemm_;
  const MicroKernel& kernel_;
  PanelledTile tile_;
  TileAccumulator accumulator_;

  Scratch scratch_;
  MergeSpace sums_{};
  float* row_scales_;
  float* column_scales_;  ///< these three are of one panel
  float* biases_;
  unsigned char* codes_ = nullptr;  ///< on their way to a transposed output
};

}  // namespace mmaemu::detail
