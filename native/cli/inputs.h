// A command's input files.
#pragma once

#include <optional>
#include <string>

#include "cli/console.h"
#include "request/request.h"

namespace mmaemu::cli {

/// load_tensor(), saying what was left out in reading.
Tensor read_input(const std::string& location);

std::optional<Tensor> read_optional(const std::optional<std::string>& location);

/// The format that an option gives, if it is given.
std::optional<Format> stated_format(const std::optional<std::string>& text);

using detail::Input;

/// "x.npy [2, 3], e4m3 (assumed), 4 values rounded"
std::string describe(const Input& input);

}  // namespace mmaemu::cli
