// The reference backend: the schedule, followed one output at a time. Needs DefaultFloatMode.
#pragma once

#include "kernel/tile.h"
#include "mmaemu/trace.h"

namespace mmaemu::detail {

/// The raw accumulator of one output. A `trace` needs its splits, and gets their sums.
float reference_accumulator(const Gemm& gemm, std::int64_t row, std::int64_t column,
                            OutputTrace* trace = nullptr);

/// What the final cast is given for that accumulator.
float scaled_output(const Gemm& gemm, std::int64_t row, std::int64_t column, float accumulator);

/// The code of one output.
std::uint32_t reference_output(const Gemm& gemm, std::int64_t row, std::int64_t column);

void run_reference_tile(const Gemm& gemm, const Tile& tile, const Heartbeat& heartbeat);

}  // namespace mmaemu::detail
