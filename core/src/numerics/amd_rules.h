// What AMD's steps do with NaN, Inf and subnormal operands, for every backend. Like epilogue.h, it
// includes no standard header, so that device compilers can take it.
#pragma once

#include "mmaemu/unit_family.h"

namespace mmaemu::detail {

/// Of Inf x 0 or Inf - Inf, and every NaN of CDNA.
inline constexpr unsigned invalid_nan = 0xFFC00000;
/// RDNA's for a NaN operand.
inline constexpr unsigned operand_nan = 0xFFC00A3D;
/// RDNA passes on a NaN c with this bit set.
inline constexpr unsigned quiet_bit = 0x00400000;

constexpr bool is_rdna(UnitFamily family) { return family >= UnitFamily::rdna3; }
constexpr bool is_cdna3(UnitFamily family) {
  return family == UnitFamily::cdna3 || family == UnitFamily::cdna3_fp8;
}

constexpr unsigned invalid_nan_of(UnitFamily family) {
  return family == UnitFamily::rdna4_fp8 ? operand_nan : invalid_nan;
}

/// The NaN of a step whose sum is one. `are_invalid` is of its products alone.
constexpr unsigned nan_of(UnitFamily family, bool has_nan_operand, bool are_invalid, unsigned c) {
  if (!is_rdna(family)) return invalid_nan;
  if (has_nan_operand) return operand_nan;
  return !are_invalid && (c & 0x7FFFFFFF) > 0x7F800000 ? c | quiet_bit : invalid_nan_of(family);
}

/// Whether a unit takes the subnormal operands of a format as zeros.
constexpr bool flushes_operands(UnitFamily family, int min_exponent) {
  return family == UnitFamily::cdna2 || (family == UnitFamily::rdna3 && min_exponent == -126);
}

}  // namespace mmaemu::detail
