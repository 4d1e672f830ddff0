// What a backend's worker is given: a rectangle of the output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "kernel/gemm_data.h"

namespace mmaemu::detail {

struct TileShape {
  int rows;
  int columns;
};

/// The largest that is worth giving a tuned kernel.
inline constexpr TileShape best_tile{192, 2048};

struct Tile {
  std::int64_t row;
  std::int64_t column;
  int rows;
  int columns;
};

/// Is told of products as they are finished, and may throw to abandon the tile.
using Heartbeat = std::function<void(std::int64_t products)>;

}  // namespace mmaemu::detail
