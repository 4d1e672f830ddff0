// The reference block steps of AMD's matrix cores. Like step.h, they define the library's
// arithmetic, and are never tuned.
#pragma once

#include <cstdint>
#include <span>

#include "mmaemu/unit.h"
#include "numerics/number.h"

namespace mmaemu::detail {

/// The operands of one product.
struct Factors {
  Number a;
  Number b;
};

/// Adds a whole block of products to the fp32 code c, and returns the accumulator's new code.
/// `trace`, if given, gets the terms (without their k), the parts and the sums.
std::uint32_t amd_step(UnitFamily family, std::span<const Factors> block, std::uint32_t c,
                       TraceStep* trace = nullptr);

/// The sum of finite terms from 2^-300 to 2^300, rounded to odd at 53 bits, after which rounding
/// to fp32 gives what it would for the exact sum.
Number sum_to_odd(std::span<const Number> terms);

}  // namespace mmaemu::detail
