#include "kernel/packed.h"

#include <bit>

#include "numerics/number.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

constexpr int a_exponent_bias = 63;
constexpr int b_exponent_bias = 64;

/// 2^-63: times any FP8 value it is below every block's last place, and its square is normal.
constexpr std::uint32_t stand_in_for_zero = 0x20000000;

/// 2^-16 of a value's leading bit. With it, a product has at most 21 bits, and so stays exact.
constexpr std::uint32_t nudge = 0x80;

/// NaN and Inf are packed as zero; the tile driver deals with them afterwards.
std::uint32_t float_bits(const Number& number) {
  if (number.significand == 0) return (number.negative ? 0x80000000 : 0) | stand_in_for_zero;
  return round_to_nearest(number, info(Format::fp32));
}

std::uint32_t exponent_byte(const Number& number, int bias) {
  return number.significand == 0 ? 0 : static_cast<std::uint32_t>(number.exponent + bias);
}

CodeTable build_table(const FormatInfo& format) {
  CodeTable table{};
  for (std::uint32_t code = 0; code < table.a_elements.size(); ++code) {
    const Number number = unpack(code, format);
    table.a_elements[code] = {
        std::bit_cast<float>(float_bits(number) | nudge),
        static_cast<std::int32_t>(exponent_byte(number, a_exponent_bias) * 0x01010101)};
  }

  const int fraction_bits = format.fraction_bits;
  table.fraction_bits = fraction_bits;
  table.high_bias = static_cast<std::uint8_t>((127 - format.bias()) / 2);
  table.exponent_bias = static_cast<std::uint8_t>(b_exponent_bias - format.bias());
  table.largest_code = static_cast<std::uint8_t>(format.largest_code);
  for (std::uint32_t code = 0; code < table.high_fixes.size(); ++code) {
    const Number number = unpack(code, format);
    const std::uint32_t bits = float_bits(number);
    table.high_fixes[code] =
        static_cast<std::uint8_t>((bits >> 24) - (code >> (fraction_bits + 1)) - table.high_bias);
    table.low_fixes[code] = static_cast<std::uint8_t>((bits >> 16) - (code << (7 - fraction_bits)));
    table.exponent_fixes[code] = static_cast<std::uint8_t>(
        exponent_byte(number, b_exponent_bias) - (code >> fraction_bits) - table.exponent_bias);
  }
  return table;
}

}  // namespace

const CodeTable& code_table(Format format) {
  static const CodeTable e4m3 = build_table(info(Format::e4m3));
  static const CodeTable e5m2 = build_table(info(Format::e5m2));
  return format == Format::e4m3 ? e4m3 : e5m2;
}

bool pack_a_row(const Matrix& a, std::int64_t row, const Slab& slab, PackedGroup& group,
                int place) {
  const CodeTable& table = code_table(a.format);
  // Adding this to four magnitudes sets bit 7 of each that is not finite.
  const std::uint32_t to_carry = (0x7FU - table.largest_code) * 0x01010101;
  std::uint32_t carries = 0;

  for (int strip = 0; strip < slab.strips(); ++strip) {
    const std::uint8_t* codes = static_cast<const std::uint8_t*>(a.data) + row * a.row_stride +
                                slab.k[strip] * a.column_stride;
    std::array<std::uint8_t, strip_depth> gathered;
    if (a.column_stride != 1 || slab.strip_size(strip) < strip_depth) {
      gathered.fill(0);
      for (int k = 0; k < slab.strip_size(strip); ++k) gathered[k] = codes[k * a.column_stride];
      codes = gathered.data();
    }

    for (int k = 0; k < strip_depth; k += 4) {
      const int depth = strip * strip_depth + k;
      const auto four = load<std::uint32_t>(codes + k, 0);
      for (int i = 0; i < 4; ++i) group.elements[depth + i][place] = table.a_elements[codes[k + i]];
      // The multiplication moves bits 7, 15, 23 and 31 to bits 28 to 31.
      group.signs[depth / 4][place] =
          static_cast<std::uint8_t>((((four & 0x80808080) * 0x00204081) >> 24) & 0xF0);
      carries |= (four & 0x7F7F7F7F) + to_carry;
    }
  }
  return (carries & 0x80808080) != 0;
}

}  // namespace mmaemu::detail
