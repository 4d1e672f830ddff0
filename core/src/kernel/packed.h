// The packed form of FP8 operands, shared by the packers and the micro-kernel.
//
// K is packed a slab at a time: up to four strips of 32 consecutive elements. A is packed in
// groups of six rows, and B in panels that are as wide as a vector has bytes. Each element gives
//   - a float. Zero becomes +-2^-63, and A's values are nudged away from zero (multiply-inl.h);
//   - an exponent byte, 0 for zero, biased so that A's plus B's is an fp32 exponent field;
//   - a sign bit, four k to a nibble.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "mmaemu/matrix.h"

namespace mmaemu::detail {

inline constexpr int strip_depth = 32;
inline constexpr int slab_strips = 4;
inline constexpr int slab_depth = strip_depth * slab_strips;
inline constexpr int group_rows = 6;

/// Consecutive elements of one split. Only the last strip can be short; it is padded with zeros.
struct Slab {
  std::array<std::int64_t, slab_strips> k;  ///< where each strip starts
  int size;

  [[nodiscard]] int strips() const { return (size + strip_depth - 1) / strip_depth; }
  [[nodiscard]] int strip_size(int strip) const {
    return std::min(strip_depth, size - strip * strip_depth);
  }
};

struct PackedElement {
  float value;
  std::int32_t exponents;  ///< the byte four times, since broadcasting 32 bits is only a load
};

struct alignas(64) PackedGroup {
  PackedElement elements[slab_depth][group_rows];
  std::uint8_t signs[slab_depth / 4][group_rows];  ///< each nibble times 16
};

/// How the codes of one format are packed.
struct CodeTable {
  std::array<PackedElement, 256> a_elements;

  // B is decoded in vectors of bytes. With m = code & 0x7F, a normal code has
  //   bits 31 to 24 of its float = sign + (m >> (fraction_bits + 1)) + high_bias
  //   bits 23 to 16              = m << (7 - fraction_bits)
  //   the exponent byte          = (m >> fraction_bits) + exponent_bias
  // and for m < 16 the fixes are added, which mend subnormals and zero.
  int fraction_bits;
  std::uint8_t high_bias;
  std::uint8_t exponent_bias;
  std::uint8_t largest_code;
  alignas(16) std::array<std::uint8_t, 16> high_fixes;
  alignas(16) std::array<std::uint8_t, 16> low_fixes;
  alignas(16) std::array<std::uint8_t, 16> exponent_fixes;
};

/// For e4m3 or e5m2.
const CodeTable& code_table(Format format);

/// Packs one slab of one row of A into its place in a group. Returns whether it has a NaN or Inf.
bool pack_a_row(const Matrix& a, std::int64_t row, const Slab& slab, PackedGroup& group, int place);

}  // namespace mmaemu::detail
