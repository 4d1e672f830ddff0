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
  /// Reads what the epilogue has for some rows of gemm.a or gemm.b.
  void read_lines(Side side, std::int64_t first, int count);
  void finish_panel(int index, float* accumulators);

  const Gemm& gemm_;
  const MicroKernel& kernel_;
  PanelledTile tile_;
  TileAccumulator accumulator_;
  EpilogueConstants epilogue_;

  Scratch scratch_;
  MergeSpace sums_{};
  float* row_scales_;  ///< these three are by the rows and columns of the output
  float* column_scales_;
  float* biases_;
  float* turned_ = nullptr;  ///< a panel's accumulators, if the operands are exchanged
};

}  // namespace mmaemu::detail
