// Which ways of summing along K go with a call, and what backs them.
#pragma once

#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// The decision with the merge and the order of K that the options state.
SplitDecision as_stated(SplitDecision decision, const GemmOptions& options);

/// The schedule of a call with this split, on `mode` of the preset of that name. Throws
/// UnsupportedFeatureError and InvalidArgumentError.
Schedule choose_schedule(const std::string& preset, const PresetMode& mode, const Problem& problem,
                         const Inputs& inputs, const GemmOptions& options, const SplitK& split);

/// What backs a split's merge and its order of K, where they are not the defaults.
std::vector<Warning> summation_warnings(const SplitK& split);

/// A note for a product that cuBLAS may run with no tensor core.
std::optional<std::string> vector_note(const Problem& problem);

}  // namespace mmaemu::detail
