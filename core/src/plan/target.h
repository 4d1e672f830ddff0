// From the preset, profile or GPU that a call names to what it gets.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/dot.h"
#include "splitk/resolve.h"

namespace mmaemu::detail {

struct Target {
  Preset preset;
  std::optional<Platform> platform;  ///< none for the arithmetic alone
  bool assumes = false;              ///< an unknown split is taken as S = 1
  std::vector<Warning> warnings;
  std::vector<std::string> notes;
};

/// Both throw InvalidArgumentError. A GEMM's target may still reject it.
Target choose_target(const Problem& problem, const Inputs& inputs, const GemmOptions& options);
Target choose_target(Format a, Format b, const DotOptions& options);

/// Throws ReferenceRejectsError if the target's platform refuses the call.
void check_accepted(const Target& target, const Problem& problem, const Inputs& inputs,
                    const GemmOptions& options);

/// Throws ReferenceRejectsError under a named profile, else InvalidArgumentError.
[[noreturn]] void refuse_unequal_k(const GemmOptions& options, const std::string& cause,
                                   const std::vector<Remedy>& remedies = {});

SplitQuery split_query(const Target& target, const Problem& problem, const Inputs& inputs,
                       const GemmOptions& options);

/// Null if the preset cannot multiply these formats.
const PresetMode* find_mode(const Preset& preset, Format a, Format b);

enum class Use { dot, fp16_dot, gemm };

Maturity maturity_for(const PresetMode& mode, Use use);

/// Adds a warning unless this use of the target is validated.
void warn_of_maturity(const Target& target, const PresetMode& mode, Format input, Use use,
                      std::vector<Warning>& warnings);

}  // namespace mmaemu::detail
