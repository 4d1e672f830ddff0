// The shapes of cuda:tiled's blocks of threads, and what they keep in shared memory.
#pragma once

#include "cuda/kernels/arguments.h"

namespace mmaemu::kernels {

/// The elements of K that are decoded at a time.
inline constexpr int stage_depth = 32;

/// An FP8 code, decoded.
struct alignas(8) Decoded {
  static constexpr unsigned is_nonzero = 1U << 31;
  static constexpr unsigned is_infinite = 1U << 17;
  static constexpr unsigned is_nan = 1U << 16;

  float value;     ///< 0 if it is not finite
  unsigned facts;  ///< those flags, and in the low half what the search for E takes
};

/// What a row of A or a column of B has that is not finite.
struct LineFacts {
  unsigned flags = 0;      ///< of Decoded
  unsigned first_k = ~0U;  ///< these two are where the first and the last such stage start
  unsigned last_k = 0;
};

/// A warp is 8 threads down by 4 across, as the outputs of an mma instruction lie in it.
template <int Rows, int Columns, int ThreadRows, int ThreadColumns>
struct Tile {
  static constexpr int rows = Rows;
  static constexpr int columns = Columns;
  static constexpr int thread_rows = ThreadRows;
  static constexpr int thread_columns = ThreadColumns;
  static constexpr int threads = Rows / ThreadRows * (Columns / ThreadColumns);
  /// The rows of A, and then the columns of B. Each has a thread that decodes it.
  static constexpr int lines = Rows + Columns;
  static_assert(lines <= threads);

  struct Stage {
    float values[stage_depth][lines];
    /// Two k to a word. The padding spreads an mma's loads over the banks.
    unsigned exponents[stage_depth / 2][lines + 8];
    /// One bit for each k, the first highest.
    unsigned negative[lines];
    unsigned nonzero[lines];
  };

  struct alignas(16) Shared {
    union {
      Stage stage;
      float accumulators[Rows][Columns];
    };
    Decoded tables[2][256];
    LineFacts line_facts[lines];
  };

  /// It follows Shared only if K is split.
  struct SplitSums {
    float total[ThreadRows * ThreadColumns][threads];
    float first_of_pair[ThreadRows * ThreadColumns][threads];
  };
};

using LargeTile = Tile<128, 64, 4, 8>;
using MediumTile = Tile<64, 64, 4, 8>;
using SmallTile = Tile<8, 32, 1, 4>;

}  // namespace mmaemu::kernels
