// What `mmaemu explain` says of batch sizes.
#pragma once

#include "cli/commands.h"
#include "mmaemu/model.h"

namespace mmaemu::cli {

void print_sweep(const std::vector<SweepRange>& ranges);

/// Layers of one shape come together.
void print_layers(const std::vector<LayerSweep>& layers, const Speller& spell);

}  // namespace mmaemu::cli
