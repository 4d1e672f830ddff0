#include "kernel/code_table.h"

#include "numerics/float_mode.h"
#include "numerics/number.h"

namespace mmaemu::detail {
namespace {

constexpr int byte_bias = 64;

/// 2^-63: times any FP8 value it is below every block's last place, and its square is normal.
/// Only the kernel that rounds toward zero needs it.
constexpr std::uint32_t stand_in_for_zero = has_rounding_modes ? 0x20000000 : 0;

CodeTable build_table(const FormatInfo& format) {
  CodeTable table{};
  const int fraction_bits = format.fraction_bits;
  table.largest_code = static_cast<std::uint8_t>(format.largest_code);
  for (std::uint32_t code = 0; code < table.high_fixes.size(); ++code) {
    const Number number = unpack(code, format);
    const std::uint32_t bits =
        code == 0 ? stand_in_for_zero : round_to_nearest(number, info(Format::fp32));
    const int exponent = code == 0 ? 0 : number.exponent + byte_bias;
    table.high_fixes[code] =
        static_cast<std::uint8_t>((bits >> 24) - (code >> (fraction_bits + 1)));
    table.low_fixes[code] = static_cast<std::uint8_t>((bits >> 16) - (code << (7 - fraction_bits)));
    table.exponent_fixes[code] = static_cast<std::uint8_t>(exponent - (code >> fraction_bits));
  }
  return table;
}

}  // namespace

const CodeTable& code_table(Format format) {
  static const CodeTable e4m3 = build_table(info(Format::e4m3));
  static const CodeTable e5m2 = build_table(info(Format::e5m2));
  return format == Format::e4m3 ? e4m3 : e5m2;
}

}  // namespace mmaemu::detail
