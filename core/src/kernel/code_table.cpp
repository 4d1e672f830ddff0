#include "kernel/code_table.h"

#include <vector>

#include "numerics/float_mode.h"
#include "numerics/number.h"

namespace mmaemu::detail {
namespace {

/// 2^-63: times any FP8 value it is below every block's last place, and its square is normal.
/// Only the kernel that rounds toward zero needs it.
constexpr std::uint32_t stand_in_for_zero = has_rounding_modes ? 0x20000000 : 0;

/// exponent_byte(exponent) is for numbers other than zero.
template <class ExponentByte>
CodeTable build_table(const FormatInfo& format, std::uint32_t zero_bits, int zero_byte,
                      ExponentByte exponent_byte) {
  CodeTable table{};
  const int fraction_bits = format.fraction_bits;
  table.largest_code = static_cast<std::uint8_t>(format.largest_code);
  for (std::uint32_t code = 0; code < table.high_fixes.size(); ++code) {
    const Number number = unpack(code, format);
    const std::uint32_t bits = code == 0 ? zero_bits : round_to_nearest(number, info(Format::fp32));
    const int exponent = code == 0 ? zero_byte : exponent_byte(number.exponent);
    table.high_fixes[code] =
        static_cast<std::uint8_t>((bits >> 24) - (code >> (fraction_bits + 1)));
    table.low_fixes[code] = static_cast<std::uint8_t>((bits >> 16) - (code << (7 - fraction_bits)));
    table.exponent_fixes[code] = static_cast<std::uint8_t>(exponent - (code >> fraction_bits));
  }
  return table;
}

}  // namespace

const CodeTable& code_table(Format format) {
  const auto build = [](Format fp8) {
    return build_table(info(fp8), stand_in_for_zero, 0, [](int exponent) { return exponent + 64; });
  };
  static const CodeTable e4m3 = build(Format::e4m3);
  static const CodeTable e5m2 = build(Format::e5m2);
  return format == Format::e4m3 ? e4m3 : e5m2;
}

const CodeTable& single_code_table(Format format, bool is_grouped) {
  static const CodeTable grouped = build_table(info(Format::e2m1), 0, -128, [](int) { return -1; });
  static const std::vector<CodeTable> tables = [] {
    std::vector<CodeTable> all;
    for (const FormatInfo& each : formats()) {
      all.push_back(each.bytes == 1 && each.fraction_bits > 0
                        ? build_table(each, 0, -128, [](int exponent) { return exponent - 1; })
                        : CodeTable{});
    }
    return all;
  }();
  return is_grouped ? grouped : tables.at(static_cast<std::size_t>(format));
}

}  // namespace mmaemu::detail
