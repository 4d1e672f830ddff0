#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/error.h"
#include "mmaemu/preset.h"

namespace mmaemu::detail {

struct PresetChoice {
  std::string name;
  PresetMode mode;
  std::vector<Warning> warnings;
};

/// Applies the default, finds the mode for these formats, and warns unless the given one of its
/// maturities is validated.
PresetChoice choose_preset(std::string_view text, Format a, Format b,
                           Maturity PresetMode::* maturity);

}  // namespace mmaemu::detail
