// From fp32 to tf32. Like epilogue.h, it includes nothing, so that device compilers can take it.
#pragma once

namespace mmaemu::detail {

/// `rounding` is a Tf32Rounding: away, even, cut. A cut can make Inf of a NaN, as a unit's does.
[[gnu::always_inline]] inline unsigned tf32_code(unsigned bits, unsigned rounding) {
  constexpr unsigned step = 1U << 13;
  if (rounding == 2) return bits & ~(step - 1);
  const unsigned below_half = rounding == 1 && (bits & step) == 0 ? 1 : 0;
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return (is_nan ? 0x7FFFFFFFU : bits + step / 2 - below_half) & ~(step - 1);
}

}  // namespace mmaemu::detail
