// A command's input files.
#pragma once

#include <optional>
#include <string>

#include "cli/console.h"
#include "mmaemu/model.h"
#include "request/checkpoint.h"
#include "request/request.h"

namespace mmaemu::cli {

/// These say what was left out in reading, and what came with a tensor.
Tensor read_input(const std::string& location, const TextOptions& text);
detail::StoredOperand read_stored(const std::string& location, const detail::StoredOptions& options,
                                  const TextOptions& text);

/// A config.json, or the folder that has it.
Model read_model_file(const std::string& path, int tensor_parallel);

/// The format that an option gives, if it is given.
std::optional<Format> stated_format(const std::optional<std::string>& text);

/// Nothing for "auto" either, which leaves it to the scales.
std::optional<Recipe> stated_recipe(const std::optional<std::string>& text);

using detail::Input;

/// "x.npy [2, 3], e4m3 (assumed), 4 values rounded"
std::string describe(const Input& input);

}  // namespace mmaemu::cli
