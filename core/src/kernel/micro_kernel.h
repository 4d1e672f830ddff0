// What the tile driver and its accumulator need from one SIMD target.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernel/gemm_data.h"
#include "mmaemu/special.h"

namespace mmaemu::detail {

inline constexpr int strip_depth = 32;
inline constexpr int slab_strips = 4;
inline constexpr int slab_depth = strip_depth * slab_strips;

/// The part of K that is packed at once: consecutive elements of one chain, in strips that are
/// consecutive in K too. It is padded with zeros to whole blocks, or by the FP8 kernel to whole
/// strips.
struct Slab {
  std::array<std::int64_t, slab_strips + 1> k;  ///< where each strip starts
  int size;
  std::int64_t begin;  ///< among its split's elements
  /// All of K is read before the next panel.
  bool is_in_only_pass = false;

  /// How far into its first strip it starts. For the FP8 kernel, that is 0.
  [[nodiscard]] int skew() const { return static_cast<int>(begin & (strip_depth - 1)); }
  [[nodiscard]] std::int64_t k_of(int index) const {
    return k[(skew() + index) / strip_depth] + (skew() + index) % strip_depth;
  }
  /// How many elements from `index` on lie in its strip.
  [[nodiscard]] int run_from(int index) const {
    return std::min(strip_depth - (skew() + index) % strip_depth, size - index);
  }
  [[nodiscard]] bool is_whole_and_unbroken() const {
    return size == slab_depth && k_of(slab_depth - 1) == k_of(0) + slab_depth - 1;
  }
  [[nodiscard]] int padded_size(int block) const { return (size + block - 1) / block * block; }
  [[nodiscard]] int strips() const { return (size + strip_depth - 1) / strip_depth; }
};

/// The columns of the output that one packed B covers.
struct Panel {
  std::int64_t column;
  int columns;
};

/// The products that one call of a kernel adds.
struct Piece {
  const Gemm& gemm;
  std::int64_t row;
  int rows;
  Panel panel;
  const Slab& slab;
};

/// A panel of accumulators whose columns are in order, with a scale for each row and each column.
struct ScaledPanel {
  int rows;
  int columns;
  std::ptrdiff_t width;
  const float* row_scales;
  const float* column_scales;
};

/// Accumulators are [rows][panel_width] floats, with their columns in an order of the kernel's own
/// until sort_columns(). They and the packed operands are aligned to 64 bytes.
struct MicroKernel {
  int group_rows;  ///< multiples of this run fastest
  int panel_width;
  std::size_t packed_row_bytes;
  std::size_t packed_panel_bytes;

  /// These pack a slab of a row of A, or of a panel of B, and return whether a NaN or Inf was
  /// packed as a finite number. They prefetch the codes that lie `ahead` elements further on.
  bool (*pack_a)(const Gemm& gemm, const Unit& unit, std::int64_t row, const Slab& slab,
                 std::ptrdiff_t ahead, std::byte* packed);
  bool (*pack_b)(const Gemm& gemm, const Unit& unit, const Panel& panel, const Slab& slab,
                 std::ptrdiff_t ahead, std::byte* packed);
  /// Runs a piece's blocks on its accumulators, from zero if `restart`.
  /// Needs RoundTowardZero where there is such a mode, unless c is late.
  void (*multiply)(const Unit& unit, const std::byte* a, const std::byte* b, const Piece& piece,
                   bool restart, float* accumulators);
  void (*sort_columns)(float* accumulators, int rows);  ///< null if they are in order
  /// sums[i] += terms[i]; count is a multiple of panel_width.
  void (*add)(float* sums, const float* terms, std::size_t count);
  /// These two are add_scaled_chain() and apply_epilogue(), compiled for this target. The rows of
  /// `out` are `stride` bytes apart.
  void (*add_scaled)(float* sums, const float* chains, const ScaledPanel& panel, bool in_turn);
  void (*finish)(float* accumulators, const ScaledPanel& panel, const float* biases,
                 const EpilogueConstants& epilogue, unsigned char* out, std::ptrdiff_t stride);
  /// Where a column stands before sort_columns(). Null if that is null, or no chain starts from c.
  int (*place_of)(int column) = nullptr;
  /// Null if it has none. It runs one chain over each of some rows of A and the same rows of B,
  /// from `sums`, which are in order, and from a whole slab of K to `end`. It returns false, and
  /// may spoil them, if the data is not for it. Needs RoundTowardZero.
  bool (*dot)(const Gemm& gemm, const Panel& rows, std::int64_t begin, std::int64_t end,
              float* sums) = nullptr;
};

/// Of floats in a vector, on any target.
inline constexpr int most_lanes = 16;

/// How attention makes weights of one row's scores in one block of keys.
struct Weighing {
  float scale;
  float bias;
  bool has_fast_math;
  EpilogueConstants cast;
};

inline constexpr int outer_rows = 4;
inline constexpr int outer_columns = 24;

/// Adds the products of a [depth][outer_rows] and b [depth][outer_columns], which hold floats, to
/// rows of sums that are `stride` apart, in the order of k.
using AddOuter = void (*)(const double* a, const double* b, std::int64_t depth, double* sums,
                          std::int64_t stride);

inline void reference_add_outer(const double* a, const double* b, std::int64_t depth, double* sums,
                                std::int64_t stride) {
  for (std::int64_t k = 0; k < depth; ++k, a += outer_rows, b += outer_columns) {
    for (int row = 0; row < outer_rows; ++row) {
      for (int i = 0; i < outer_columns; ++i) sums[row * stride + i] += a[row] * b[i];
    }
  }
}

struct Kernels {
  /// For these three, `count` is a multiple of most_lanes.
  void (*special)(Special function, const float* x, float* y, std::size_t count);
  float (*largest)(const float* scores, std::size_t count);
  void (*weigh)(const float* scores, std::size_t count, const Weighing& weighing, float* weights,
                unsigned char* codes);
  AddOuter add_outer;
  /// cpu_kernels.cpp says what each of these takes.
  MicroKernel fp8;
  MicroKernel wide;
  MicroKernel amd;
  MicroKernel single{};  ///< only where there are rounding modes
};

struct SimdTarget {
  std::string_view name;
  const Kernels* kernels;  ///< null if this processor lacks the instructions
};

/// The address need not be valid, so it is formed as an integer.
[[gnu::always_inline]] inline void prefetch(const void* base, std::ptrdiff_t offset) {
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// The targets of this build, fastest first.
std::vector<SimdTarget> simd_targets();

}  // namespace mmaemu::detail
