// What the tile driver needs from one SIMD target.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "mmaemu/matrix.h"
#include "mmaemu/preset.h"
#include "numerics/epilogue.h"

namespace mmaemu::detail {

inline constexpr int strip_depth = 32;
inline constexpr int slab_strips = 4;
inline constexpr int slab_depth = strip_depth * slab_strips;

/// The part of K that is packed at once: consecutive elements of one split, in strips that are
/// consecutive in K too. Only the last strip can be short; it is padded with zeros.
struct Slab {
  std::array<std::int64_t, slab_strips> k;  ///< where each strip starts
  int size;

  [[nodiscard]] int strips() const { return (size + strip_depth - 1) / strip_depth; }
  [[nodiscard]] int strip_size(int strip) const {
    return std::min(strip_depth, size - strip * strip_depth);
  }
};

/// The columns of the output that one packed B covers.
struct Panel {
  std::int64_t column;
  int columns;
};

/// Accumulators are [rows][panel_width] floats, with their columns in an order of the kernel's own
/// until sort_columns(). They and the packed operands are aligned to 64 bytes.
struct MicroKernel {
  int group_rows;  ///< multiples of this run fastest
  int panel_width;
  std::size_t packed_row_bytes;
  std::size_t packed_panel_bytes;

  /// These pack a slab of a row of a [M, K], or of a panel of b [N, K], and return whether it has a
  /// NaN or Inf. They prefetch the codes that lie `ahead` bytes further on.
  bool (*pack_a)(const Matrix& a, std::int64_t row, const Slab& slab, std::ptrdiff_t ahead,
                 std::byte* packed);
  bool (*pack_b)(const Matrix& b, const Panel& panel, const Slab& slab, std::ptrdiff_t ahead,
                 std::byte* packed);

  /// Runs a slab's blocks on `rows` rows of accumulators, from zero if `restart`.
  /// Needs RoundTowardZero, where there is such a mode.
  void (*multiply)(const Unit& unit, const std::byte* a, const std::byte* b, int rows, int strips,
                   bool restart, float* accumulators);

  /// sums[i] += terms[i]; count is a multiple of panel_width.
  void (*add)(float* sums, const float* terms, std::size_t count);

  void (*sort_columns)(float* accumulators, int rows);

  /// apply_epilogue(), compiled for this target, on rows of `out` that are `stride` bytes apart.
  void (*finish)(const float* accumulators, int rows, int columns,
                 const EpilogueConstants& epilogue, unsigned char* out, std::ptrdiff_t stride);
};

struct SimdTarget {
  std::string_view name;
  const MicroKernel* kernel;  ///< null if this processor lacks the instructions
};

/// The targets of this build, fastest first.
std::vector<SimdTarget> simd_targets();

}  // namespace mmaemu::detail
