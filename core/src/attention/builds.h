// What each build of FlashAttention does, as its source and its recordings show.
#pragma once

#include <span>

#include "mmaemu/attention.h"

namespace mmaemu::detail {

struct Build {
  AttentionKernel kernel;
  std::string_view name;
  bool is_third;       ///< FlashAttention-3
  bool has_fast_math;  ///< it fuses, flushes subnormals, and takes the unit's own functions
  /// In FP8, each block's chain starts from 0, and is then added in fp32.
  bool has_two_levels;
  /// Under a window, blocks are counted from the first key that a tile sees.
  bool shifts_blocks;
  int most_splits;
};

std::span<const Build> builds();
const Build& build_of(AttentionKernel kernel);

/// As far as it is modelled.
inline bool runs_on(const Build& build, int capability) {
  return build.is_third ? capability == 90 : capability >= 80;
}

inline bool has_two_levels(const AttentionPlan& plan) {
  return build_of(plan.kernel()).has_two_levels && is_fp8(plan.problem().format);
}

/// What a build's launcher looks at, to choose a kernel.
struct Launch {
  const Build& build;
  AttentionProblem problem;
  KeyWindow window;  ///< without the limits that the build drops
  bool is_paged;
  int capability;

  Launch(const Build& own, const AttentionProblem& given, const AttentionOptions& options,
         int gpu_capability);

  [[nodiscard]] bool is_causal() const { return window == KeyWindow{-1, 0}; }
  [[nodiscard]] bool is_windowed() const { return window != KeyWindow{} && !is_causal(); }
};

struct AttentionTile {
  std::int64_t rows;  ///< as AttentionPlan::tile_rows()
  int keys;
};

AttentionTile tile_of(const Launch& launch, int splits);

/// Every key block that some build has, ascending.
std::vector<int> known_key_blocks();

/// FlashAttention-2's rule.
int chosen_splits(const Launch& launch, int sms);

/// That of the kernel which takes it.
int rounded_head_size(const Build& build, std::int64_t size);

}  // namespace mmaemu::detail
