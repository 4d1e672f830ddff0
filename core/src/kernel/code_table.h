// How the codes of a format of up to 8 bits are decoded in vectors of bytes.
#pragma once

#include <array>
#include <cstdint>

#include "mmaemu/format.h"

namespace mmaemu::detail {

/// With m the code less its sign, f fraction bits and i = min(m, 15), in bytes that wrap around:
///   bits 31 to 24 of the float = (m >> (f + 1)) + high_fixes[i] + sign
///   bits 23 to 16              = (m << (7 - f)) + low_fixes[i]
///   the exponent's byte        = (m >> f) + exponent_fixes[i]
/// For normal codes the fixes only change the bias. They also normalise subnormals, and give zero
/// what its kernel wants. NaN and Inf come out as finite numbers.
struct CodeTable {
  alignas(16) std::array<std::uint8_t, 16> high_fixes;
  alignas(16) std::array<std::uint8_t, 16> low_fixes;
  alignas(16) std::array<std::uint8_t, 16> exponent_fixes;
  std::uint8_t largest_code;
};

/// For the FP8 kernel: exponents are biased by 64. Zero has the exponent byte 0, and the value
/// +-2^-63, or +-0 in WebAssembly.
const CodeTable& code_table(Format format);

/// For the single kernel: exponents are biased by -1, and zero's is -128. In a unit with groups,
/// any other element's exponent is 0.
const CodeTable& single_code_table(Format format, bool is_grouped);

}  // namespace mmaemu::detail
