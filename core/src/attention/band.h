// Attention on the tuned kernels. A *band* is some rows of one tile, which run together.
#pragma once

#include "attention/rows.h"
#include "kernel/backends.h"
#include "kernel/tile_accumulator.h"

namespace mmaemu::detail {

/// The two products of a plan, as GEMMs, with the kernels that take them.
struct AttentionProducts {
  Plan scores;  ///< Q times K
  Plan values;  ///< the weights of one block, times V
  BackendChoice for_scores;
  BackendChoice for_values;

  AttentionProducts(const AttentionPlan& plan, const std::string& backend);
};

/// It borrows its arguments, and its memory does not depend on the number of keys. Needs
/// DefaultFloatMode.
class BandDriver {
 public:
  BandDriver(const AttentionRows& rows, const AttentionProducts& products, int most_rows);

  void run(std::span<const RowPlace> band, const Heartbeat& heartbeat);

 private:
  void gather_queries();
  void sum_split(const Softmax& softmax, int split, const Heartbeat& heartbeat);
  void find_scores(const KeyRange& keys, const Heartbeat& heartbeat);
  Rescaling weigh_row(const Softmax& softmax, int row, const KeyRange& block);
  void add_block(const Softmax& softmax, int split, const KeyRange& block,
                 const Heartbeat& heartbeat);
  /// Puts the columns of these accumulators in order, and copies each row's to `to`.
  void unpack(float* accumulators, float* to, std::ptrdiff_t row_stride);

  const AttentionRows& rows_;
  const AttentionPlan& plan_;
  const Kernels& kernels_;
  int size_;       ///< of a head
  int bytes_;      ///< of a code
  int most_keys_;  ///< whose scores are found at once: whole blocks
  int padded_block_;
  std::span<const RowPlace> band_;

  Scratch scratch_;
  std::byte* queries_;
  unsigned char* codes_;  ///< of the weights, [row][padded_block_]
  Gemm of_scores_;
  Gemm of_values_;
  PanelledTile scores_tile_;
  PanelledTile values_tile_;
  TileAccumulator scorer_;
  TileAccumulator adder_;
  float* scores_;
  float* accumulators_;
  float* chains_;                  ///< one block's, where there are two levels
  std::vector<float> row_scores_;  ///< these two are of one row in one block
  std::vector<float> weights_;
  std::vector<RunningSums> sums_;
  std::vector<float> parts_;  ///< [row][split][column]
  std::vector<float> lses_;   ///< [row][split]
};

}  // namespace mmaemu::detail
