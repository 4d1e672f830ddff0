#include "kernel/tile_driver.h"

#include <algorithm>

#include "numerics/matrices.h"

namespace mmaemu::detail {
namespace {

void round_sums(float* sums, std::size_t count, Format format) {
  const EpilogueConstants cast = constants_of({.format = format});
  for (std::size_t i = 0; i < count; ++i) sums[i] = value_after_cast(sums[i], cast);
}

}  // namespace

TileDriver::TileDriver(const Gemm& gemm, const MicroKernel& kernel, TileShape largest)
    : gemm_(gemm),
      kernel_(kernel),
      tile_{{0, 0, largest.rows, largest.columns}, kernel.panel_width},
      accumulator_(gemm, kernel, tile_),
      epilogue_(gemm.epilogue()),
      row_scales_(scratch_.reserve<float>(std::max(largest.rows, tile_.width))),
      column_scales_(scratch_.reserve<float>(std::max(largest.rows, tile_.width))),
      biases_(scratch_.reserve<float>(std::max(largest.rows, tile_.width))) {
  const std::vector<Addend>& order = gemm.plan->schedule().order;
  sums_.total = scratch_.reserve<float>(tile_.floats());
  if (order.size() > 1) sums_.addend = scratch_.reserve<float>(tile_.floats());
  if (std::ranges::any_of(order, [](const Addend& addend) { return !!addend.paired_split; }))
    sums_.paired = scratch_.reserve<float>(tile_.floats());
  if (gemm.exchanged) turned_ = scratch_.reserve<float>(tile_.panel_floats());
}

void TileDriver::run(const Tile& tile, const Heartbeat& heartbeat) {
  tile_ = {tile, tile_.width};
  accumulator_.start(tile_);
  merge_splits(
      gemm_.plan->schedule(), sums_,
      [&](int split, float* sums) { accumulator_.sum_split(split, sums, heartbeat); },
      [&](float* sums, const float* terms) { kernel_.add(sums, terms, tile_.floats()); },
      [&](float* sums, Format format) { round_sums(sums, tile_.floats(), format); },
      [](const float*) {});
  read_lines(Side::a, tile.row, tile.rows);
  for (int index = 0; index < tile_.panels(); ++index) {
    float* sums = tile_.panel_in(sums_.total, index);
    accumulator_.complete(index, sums);
    finish_panel(index, sums);
  }
}

void TileDriver::read_lines(Side side, std::int64_t first, int count) {
  const Extras& extras = gemm_.extras;
  const auto read = [&](const std::optional<Matrix>& vector, float otherwise, float* values) {
    for (int i = 0; i < count; ++i) values[i] = vector ? element_of(*vector, first + i) : otherwise;
  };
  if ((side == Side::a) != gemm_.exchanged)
    return read(extras.row_scales, epilogue_.scale_a, row_scales_);
  read(extras.column_scales, epilogue_.scale_b, column_scales_);
  read(extras.bias, epilogue_.bias, biases_);
}

void TileDriver::finish_panel(int index, float* accumulators) {
  const auto [first_column, columns] = tile_.panel(index);
  read_lines(Side::b, first_column, columns);
  ScaledPanel scaled{tile_.rows, columns, tile_.width, row_scales_, column_scales_};
  if (gemm_.exchanged) {
    for (std::ptrdiff_t column = 0; column < columns; ++column) {
      for (std::ptrdiff_t row = 0; row < tile_.rows; ++row)
        turned_[column * tile_.rows + row] = accumulators[row * tile_.width + column];
    }
    scaled = {columns, tile_.rows, tile_.rows, row_scales_, column_scales_};
    accumulators = turned_;
  }
  kernel_.finish(accumulators, scaled, biases_, epilogue_, gemm_.output_at(tile_.row, first_column),
                 (gemm_.exchanged ? gemm_.a : gemm_.b).rows * epilogue_.bytes);
}

}  // namespace mmaemu::detail
