// From the preset, profile or GPU that a call names to what it gets.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/plan.h"
#include "splitk/resolve.h"

namespace mmaemu::detail {

/// What has been recorded of a GPU's splits, for calls like this one.
struct GpuTables {
  std::optional<Platform> own;
  std::optional<Platform> relative;  ///< of its generation, which may be its own
};

struct Target {
  Preset preset;
  std::optional<Platform> platform;  ///< a profile's, with its rejections
  bool assumes = false;              ///< an unknown split is taken as S = 1
  std::vector<Warning> warnings;
  std::vector<std::string> notes;
  std::optional<GpuTables> gpu;  ///< if one is named
  bool may_swap_scales = false;  ///< torch runs some row-wise products transposed there

  /// Where a split that is not given is looked up; null if nowhere.
  [[nodiscard]] const Platform* recordings() const {
    if (platform) return &*platform;
    return gpu && gpu->own ? &*gpu->own : nullptr;
  }
};

/// Throws InvalidArgumentError. The target may still reject the call.
Target choose_target(const Problem& problem, const Inputs& inputs, const GemmOptions& options);
/// For one instruction, which a profile only lends its preset. Reads the three names and the
/// catalog.
Target choose_unit_target(Format a, Format b, const GemmOptions& options);

/// What a target decides before there is a problem to plan.
struct Habits {
  Format fp8 = Format::e4m3;  ///< of values that are given no format
  bool is_amd = false;

  /// The format to which a recipe's quantiser goes by default.
  [[nodiscard]] Format elements_of(Recipe recipe) const {
    return info(recipe).stage == ScaleStage::product ? info(recipe).element_format : fp8;
  }
};

/// Reads the three names. A profile is always of NVIDIA's.
Habits habits_of(const GemmOptions& options);

/// For a kernel that is not cuBLAS's, to which only the hardware matters.
struct GpuTarget : Target {
  int capability = 0;   ///< for a preset, that of its first GPU, or else hopper's; 0 for AMD
  bool is_gpu = false;  ///< and not a preset alone
  std::optional<int> sm_count;
};

/// Reads what choose_unit_target() does.
GpuTarget choose_gpu_target(const GemmOptions& options);

/// Throws ReferenceRejectsError if the target's platform refuses the call.
void check_accepted(const Target& target, const Problem& problem, const Inputs& inputs,
                    const GemmOptions& options);

/// Throws ReferenceRejectsError under a named profile, else InvalidArgumentError.
[[noreturn]] void refuse_unequal_k(const GemmOptions& options, const std::string& cause,
                                   const std::vector<Remedy>& remedies = {});

SplitQuery split_query(const Target& target, const Problem& problem, const Inputs& inputs,
                       const GemmOptions& options);

/// From the target's own table, or else from that of its generation.
std::optional<SplitDecision> predicted_for(const Target& target, const SplitQuery& query);

enum class Use { dot, fp16_dot, gemm };

Maturity maturity_for(const PresetMode& mode, Use use);

/// Adds a warning unless this use of the target is validated.
void warn_of_maturity(const Target& target, const PresetMode& mode, Format input, Use use,
                      std::vector<Warning>& warnings);

}  // namespace mmaemu::detail
