// A plan and its data, as a GEMM kernel gets them.
#pragma once

#include "cuda/kernels/device.h"
#include "mmaemu/unit_family.h"

namespace mmaemu::kernels {

struct Encoding {
  int bytes;
  int fraction_bits;
  int ignored_bits;
  int bias;
  unsigned largest_code;
  bool has_infinity;
  unsigned sign_bit;
  bool is_fnuz;

  bool operator==(const Encoding&) const = default;
};

/// The matrices of a product. A line is a row of A or a column of B, and a vector has one element
/// in each line.
struct Slot {
  enum Name {
    a,
    b,
    out,
    bias,
    row_scales,
    column_scales,
    result_scale,
    block_scales_a,
    block_scales_b,
    c,
    a_positions,
    b_tables,
    count
  };
};

/// Strides are in elements, which are aligned. All is 0 for a matrix that is absent.
struct Layout {
  long long line_stride;
  long long k_stride;
  int line_shift;  ///< 2 to this power of lines share a row
  Encoding encoding;

  bool operator==(const Layout&) const = default;
};

/// Products of one shape whose matrices are evenly spaced in memory.
struct Series {
  unsigned char* data[Slot::count];  ///< of the first
  long long spacing[Slot::count];    ///< in bytes
  unsigned rows;
  unsigned blocks;  ///< of threads, for all of them
  float scale_a;    ///< these three serve where a Slot has none
  float scale_b;
  float result_scale;
};

/// The elements of one partial sum, by their indices in a split.
struct Course {
  static constexpr unsigned slice_length = 32;

  int split;  ///< -1 if there is no such sum
  unsigned first;
  unsigned size;       ///< of the split
  unsigned remainder;  ///< a block ends there
  bool is_slice;

  /// How many elements follow one another from `index`, but at most `limit`.
  [[nodiscard]] unsigned count(unsigned index, unsigned limit) const {
    return least((index < remainder ? remainder : size) - index, is_slice ? slice_length : limit);
  }
  /// The index after those.
  [[nodiscard]] unsigned next(unsigned index, unsigned limit) const {
    return index + count(index, limit) + (is_slice ? slice_length : 0);
  }
};

/// A Schedule in a few numbers, so that a launch needs no memory for it.
struct Walk {
  unsigned k;
  unsigned tile_shift;
  unsigned first_tile_step;  ///< from one split to the next
  unsigned tile_stride;
  unsigned most_tiles;  ///< of one split
  unsigned chunk;
  int splits;
  int pair_distance;  ///< 0 if the splits are added one by one
  unsigned remainder_tile;
  bool is_sliced;  ///< each split is two slices, which are one addend

  [[nodiscard]] int addends() const { return pair_distance != 0 ? pair_distance + 1 : splits; }
  [[nodiscard]] bool is_one_sum() const { return splits == 1 && !is_sliced; }

  /// An addend's first (0) or second (1) split; -1 if it has no second.
  [[nodiscard]] int split_of(int addend, int member) const {
    if (pair_distance == 0 || addend == 0) {
      return member == 1 ? -1 : (pair_distance == 0 ? addend : splits - 1);
    }
    const int split = addend - 1 + member * pair_distance;
    return member == 1 && split >= splits - 1 ? -1 : split;
  }

  [[nodiscard]] Course course(int addend, int member) const {
    const int split = split_of(addend, is_sliced ? 0 : member);
    const unsigned size = split < 0 ? 0 : size_of(split);
    return {split, is_sliced ? member * Course::slice_length : 0, size,
            remainder_tile != 0 ? size & (remainder_tile - 1) : 0, is_sliced};
  }

  /// Of the chain that begins at `index`.
  [[nodiscard]] unsigned chain_end(const Course& course, unsigned index) const {
    return chunk == 0 ? course.size : least(index + chunk, course.size);
  }

  [[nodiscard]] unsigned size_of(int split) const {
    const unsigned tiles = (k + (1U << tile_shift) - 1) >> tile_shift;
    const unsigned first = split * first_tile_step;
    if (first >= tiles) return 0;
    const unsigned whole = least(most_tiles - 1, (tiles - 1 - first) / tile_stride);
    const unsigned last_k = (first + whole * tile_stride) << tile_shift;
    return (whole << tile_shift) + least(1U << tile_shift, k - last_k);
  }

  [[nodiscard]] unsigned k_of(int split, unsigned index) const {
    const unsigned tile = split * first_tile_step + (index >> tile_shift) * tile_stride;
    return (tile << tile_shift) + (index & ((1U << tile_shift) - 1));
  }
};

struct Arguments {
  static constexpr int most_series = 14;

  Layout layouts[Slot::count];
  unsigned columns;
  Walk walk;
  int block;
  int term_bits;
  int result_bits;
  int floor;
  bool late_c;
  bool two_fp16_steps;
  int group;
  UnitFamily family;
  unsigned scale_block;
  bool scales_products;  ///< otherwise block scales meet chains
  bool scales_in_turn;
  unsigned tf32_rounding;  ///< of operands that have 4 bytes, as they are loaded
  detail::EpilogueConstants epilogue;
  /// Each stands for a format, which is fp32 if it has 4 bytes.
  detail::EpilogueConstants accumulator;
  detail::EpilogueConstants addend;
  detail::EpilogueConstants total;
  unsigned first_block;  ///< earlier launches had those before it
  Series series[most_series];

  [[nodiscard]] bool has(Slot::Name slot) const { return layouts[slot].encoding.bytes != 0; }
};
static_assert(sizeof(Arguments) <= 4096, "CUDA 12.0 takes no more as a kernel's parameters");

}  // namespace mmaemu::kernels
