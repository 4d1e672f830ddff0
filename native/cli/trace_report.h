// What `mmaemu dot --trace` shows of a chain.
#pragma once

#include <span>

#include "cli/console.h"
#include "mmaemu/dot.h"

namespace mmaemu::cli {

void print_trace(std::span<const TraceStep> steps, const Unit& unit, Format accumulator);

}  // namespace mmaemu::cli
