// The shapes of the tuned kernels' blocks of threads.
#pragma once

#include "cuda/kernels/device.h"

namespace mmaemu::kernels {

/// A warp is 8 threads down by 4 across, as the outputs of an mma instruction lie in it, unless
/// the tile has fewer threads down.
template <int Rows, int Columns, int ThreadRows, int ThreadColumns>
struct Tile {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int thread_rows = ThreadRows;
  static constexpr int thread_columns = ThreadColumns;
  static constexpr int threads = Rows / ThreadRows * (Columns / ThreadColumns);
  /// The rows of A, and then the columns of B.
  static constexpr int lines = Rows + Columns;

  /// One for each of a thread's outputs.
  template <class Value>
  using Each = Value[ThreadRows][ThreadColumns];

  /// Where this thread's outputs start in the tile.
  static int row() {
    return (thread_index() / 32 / warps_across * lanes_down + thread_index() % 32 / lanes_across) *
           ThreadRows;
  }
  static int column() {
    return (thread_index() / 32 % warps_across * lanes_across + thread_index() % lanes_across) *
           ThreadColumns;
  }

  template <class Visit>
  static void for_each_output(Visit visit) {
    MMAEMU_UNROLL
    for (int i = 0; i < ThreadRows; ++i) {
      MMAEMU_UNROLL
      for (int j = 0; j < ThreadColumns; ++j) visit(i, j);
    }
  }

 private:
  static constexpr int lanes_down = Rows / ThreadRows < 8 ? Rows / ThreadRows : 8;
  static constexpr int lanes_across = 32 / lanes_down;
  static constexpr int warps_across = Columns / (lanes_across * ThreadColumns);
};

using LargeTile = Tile<128, 64, 4, 8>;
using MediumTile = Tile<64, 64, 4, 8>;
/// Each thread has one column to itself.
using ColumnTile = Tile<8, 64, 8, 1>;
/// These three are for sums that take more registers.
using SquareTile = Tile<64, 64, 4, 4>;
using HalfTile = Tile<32, 64, 2, 4>;
using FlatTile = Tile<8, 32, 1, 2>;

}  // namespace mmaemu::kernels
