// What a preset does with a recipe and a GEMM's extra inputs, and how far that can be trusted.
#pragma once

#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// The preset's mode for these formats, as the inputs change it. Throws UnsupportedFeatureError for
/// a combination that the hardware lacks or that is not modelled.
PresetMode mode_for(const Preset& preset, Format a, Format b, const Inputs& inputs);

/// The warning that makes a claim such as "sparse A is experimental", and gives the evidence.
Warning experimental(std::string_view claim, std::string_view evidence);

/// One for each experimental thing that the call uses, with its evidence.
std::vector<Warning> experiment_warnings(const Inputs& inputs, const GemmOptions& options,
                                         bool is_amd);

/// Throws InvalidArgumentError for what is no accumulator, and UnsupportedFeatureError for one that
/// does not go with these inputs.
void check_accumulator(Format accumulator, Format input, const Unit& unit);

std::string_view recipe_evidence(Recipe recipe, bool is_amd);

/// Throws UnsupportedFeatureError for FP8 of a kind that the hardware lacks.
void check_output(const Preset& preset, Format output);

}  // namespace mmaemu::detail
