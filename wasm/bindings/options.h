// The table's options, as JavaScript gives them.
#pragma once

#include "bindings/call.h"

namespace mmaemu::wasm {

/// `calls` are some of Taker's.
void accept_options(Call& call, unsigned calls);

/// Those of them that are given, once they are accepted.
detail::Request read_options(Call& call, unsigned calls);

/// An option that is a name or a custom preset's numbers, as parse_preset() takes it.
std::string preset_text(Call& call, const std::string& option = "preset");

}  // namespace mmaemu::wasm
