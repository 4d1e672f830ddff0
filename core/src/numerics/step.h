// The reference block step of NVIDIA's tensor cores. It defines the library's arithmetic, and is
// never tuned.
#pragma once

#include <cstdint>
#include <span>

#include "mmaemu/unit.h"
#include "numerics/number.h"

namespace mmaemu::detail {

/// Adds up to a block of exact products to the code c, and returns the accumulator's new code.
/// `trace`, if given, gets the terms (without their k), E and the sums.
std::uint32_t step(const Unit& unit, const FormatInfo& accumulator,
                   std::span<const Number> products, std::uint32_t c, TraceStep* trace = nullptr);

}  // namespace mmaemu::detail
