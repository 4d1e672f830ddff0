// The readable model of attention, which every backend must equal.
#pragma once

#include "attention/rows.h"
#include "kernel/tile.h"

namespace mmaemu::detail {

/// Needs DefaultFloatMode.
void run_reference_row(const AttentionRows& rows, const RowPlace& place,
                       const Heartbeat& heartbeat);

}  // namespace mmaemu::detail
