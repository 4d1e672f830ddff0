#include "kernel/tile_driver.h"

#include <algorithm>

namespace mmaemu::detail {

TileDriver::TileDriver(const Gemm& gemm, const MicroKernel& kernel, TileShape largest)
    : gemm_(gemm),
      kernel_(kernel),
      tile_{{0, 0, largest.rows, largest.columns}, kernel.panel_width},
      accumulator_(gemm, kernel, tile_),
      row_scales_(scratch_.reserve<float>(largest.rows)),
      column_scales_(scratch_.reserve<float>(tile_.width)),
      biases_(scratch_.reserve<float>(tile_.width)) {
  const std::vector<Addend>& order = gemm.plan->schedule().order;
  sums_.total = scratch_.reserve<float>(tile_.floats());
  if (order.size() > 1) sums_.addend = scratch_.reserve<float>(tile_.floats());
  if (std::ranges::any_of(order, [](const Addend& addend) { return !!addend.paired_split; }))
    sums_.paired = scratch_.reserve<float>(tile_.floats());
  if (gemm.exchanged)
    codes_ = scratch_.reserve<unsigned char>(tile_.panel_floats() * sizeof(float));
}

void TileDriver::run(const Tile& tile, const Heartbeat& heartbeat) {
  tile_ = {tile, tile_.width};
  accumulator_.start(tile_);
  merge_splits(
      gemm_.plan->schedule(), sums_,
      [&](int split, float* sums) { accumulator_.sum_split(split, sums, heartbeat); },
      [&](float* sums, const float* terms) { kernel_.add(sums, terms, tile_.floats()); },
      [](const float*) {});
  for (int row = 0; row < tile.rows; ++row)
    row_scales_[row] = gemm_.line_scale(Side::a, tile.row + row);
  for (int index = 0; index < tile_.panels(); ++index) {
    float* sums = tile_.panel_in(sums_.total, index);
    accumulator_.complete(index, sums);
    finish_panel(index, sums);
  }
}

void TileDriver::finish_panel(int index, float* accumulators) {
  const auto [first_column, columns] = tile_.panel(index);
  const std::ptrdiff_t width = tile_.width;
  for (int column = 0; column < columns; ++column) {
    column_scales_[column] = gemm_.line_scale(Side::b, first_column + column);
    biases_[column] = gemm_.bias(first_column + column);
  }

  const EpilogueConstants epilogue = gemm_.epilogue();
  const ScaledPanel scaled{tile_.rows, columns, width, row_scales_, column_scales_};
  if (!gemm_.exchanged) {
    kernel_.finish(accumulators, scaled, biases_, epilogue,
                   gemm_.output_at(tile_.row, first_column), gemm_.b.rows * epilogue.bytes);
    return;
  }
  const auto bytes = static_cast<int>(epilogue.bytes);
  kernel_.finish(accumulators, scaled, biases_, epilogue, codes_, width * bytes);
  for (int column = 0; column < columns; ++column) {
    unsigned char* out = gemm_.output_at(tile_.row, first_column + column);
    for (int row = 0; row < tile_.rows; ++row) {
      store_code(out, row, bytes, load_code(codes_, row * width + column, bytes));
    }
  }
}

}  // namespace mmaemu::detail
