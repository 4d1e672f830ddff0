// How the codes of an FP8 format are decoded in vectors of bytes.
#pragma once

#include <array>
#include <cstdint>

#include "mmaemu/format.h"

namespace mmaemu::detail {

/// With m = code & 0x7F, f fraction bits and i = min(m, 15), in bytes that wrap around:
///   bits 31 to 24 of the float = (m >> (f + 1)) + high_fixes[i] + sign
///   bits 23 to 16              = (m << (7 - f)) + low_fixes[i]
///   the exponent + 64          = (m >> f) + exponent_fixes[i]
/// For normal codes the fixes only change the bias. They also normalise subnormals, and give zero
/// the value +-2^-63 (or +-0 in WebAssembly) and the exponent byte 0. NaN and Inf come out as
/// finite numbers.
struct CodeTable {
  alignas(16) std::array<std::uint8_t, 16> high_fixes;
  alignas(16) std::array<std::uint8_t, 16> low_fixes;
  alignas(16) std::array<std::uint8_t, 16> exponent_fixes;
  std::uint8_t largest_code;
};

/// For e4m3 or e5m2.
const CodeTable& code_table(Format format);

}  // namespace mmaemu::detail
