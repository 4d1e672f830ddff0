// What the tile driver needs from one SIMD target.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernel/packed.h"
#include "mmaemu/preset.h"
#include "numerics/epilogue.h"

namespace mmaemu::detail {

/// The columns of the output that one panel covers.
struct Panel {
  std::int64_t column;
  int columns;
};

/// Accumulators are [rows][panel_width] floats, aligned to 64 bytes, with their columns in an
/// order of the kernel's own until sort_columns().
struct MicroKernel {
  int panel_width;
  std::size_t packed_panel_bytes;

  /// Packs a slab of b [N, K], and returns whether it has a NaN or Inf. Prefetches the codes that
  /// lie `ahead` bytes further on.
  bool (*pack_b)(const Matrix& b, const Panel& panel, const Slab& slab, std::ptrdiff_t ahead,
                 std::byte* packed);

  /// Runs a slab's blocks on `rows` rows of accumulators, from zero if `restart`.
  /// Needs RoundTowardZero.
  void (*multiply)(const Unit& unit, const PackedGroup* a, const std::byte* b, int rows, int strips,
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
