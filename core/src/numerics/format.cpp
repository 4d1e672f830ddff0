#include "mmaemu/format.h"

#include <array>
#include <utility>

#include "mmaemu/error.h"
#include "numerics/number.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

// In the order of the enumeration.
constexpr std::array<FormatInfo, 12> format_table{{
    {Format::e4m3, "e4m3", 1, 4, 3, 0, false, 0x7E, 0x7F},
    {Format::e5m2, "e5m2", 1, 5, 2, 0, true, 0x7B, 0x7F},
    {Format::fp16, "fp16", 2, 5, 10, 0, true, 0x7BFF, 0x7FFF},
    {Format::bf16, "bf16", 2, 8, 7, 0, true, 0x7F7F, 0x7FFF},
    {Format::tf32, "tf32", 4, 8, 10, 13, true, 0x7F7FE000, 0x7FFFFFFF},
    {Format::fp32, "fp32", 4, 8, 23, 0, true, 0x7F7FFFFF, 0x7FFFFFFF},
    {Format::e3m2, "e3m2", 1, 3, 2, 0, false, 0x1F, 0x1F},
    {Format::e2m3, "e2m3", 1, 2, 3, 0, false, 0x1F, 0x1F},
    {Format::e2m1, "e2m1", 1, 2, 1, 0, false, 0x7, 0x7},
    {Format::ue8m0, "ue8m0", 1, 8, 0, 0, false, 0xFE, 0xFF},
    {Format::e4m3fnuz, "e4m3fnuz", 1, 4, 3, 0, false, 0x7F, 0x80, true},
    {Format::e5m2fnuz, "e5m2fnuz", 1, 5, 2, 0, false, 0x7F, 0x80, true},
}};

constexpr std::array<std::pair<std::string_view, Format>, 17> torch_names{{
    {"float8_e4m3fn", Format::e4m3},
    {"e4m3fn", Format::e4m3},
    {"float8_e5m2", Format::e5m2},
    {"float8_e4m3fnuz", Format::e4m3fnuz},
    {"float8_e5m2fnuz", Format::e5m2fnuz},
    {"float16", Format::fp16},
    {"half", Format::fp16},
    {"bfloat16", Format::bf16},
    {"float32", Format::fp32},
    {"float", Format::fp32},
    {"float6_e3m2fn", Format::e3m2},
    {"float6_e2m3fn", Format::e2m3},
    {"float4_e2m1fn", Format::e2m1},
    {"float4_e2m1fn_x2", Format::e2m1},
    {"fp4", Format::e2m1},
    {"float8_e8m0fnu", Format::ue8m0},
    {"e8m0", Format::ue8m0},
}};

std::uint32_t encode_power(const detail::Number& number, Overflow overflow) {
  const FormatInfo& format = info(Format::ue8m0);
  if (number.is_zero()) return 0;
  if (number.negative || number.kind == detail::Number::nan) return format.nan_code;
  // A tie, at 1.5 times a power, goes up: 2 is the even multiple.
  const int code =
      number.exponent + format.bias() + static_cast<int>(number.significand >> 51 == 3);
  if (number.kind == detail::Number::finite && std::cmp_less_equal(code, format.largest_code))
    return std::max(code, 0);
  return overflow == Overflow::saturate ? format.largest_code : format.nan_code;
}

}  // namespace

std::span<const FormatInfo> formats() { return format_table; }

const FormatInfo& info(Format format) { return format_table.at(static_cast<std::size_t>(format)); }

Format parse_format(std::string_view text) {
  std::string key = detail::lowercase(detail::trim(text));
  if (key.starts_with("torch.")) key.erase(0, std::string_view("torch.").size());
  for (const FormatInfo& format : format_table) {
    if (key == format.name) return format.format;
  }
  for (const auto& [alias, format] : torch_names) {
    if (key == alias) return format;
  }
  throw UnknownNameError(
      "unknown format " + detail::quote(text) + "; the formats are " +
      detail::join(format_table, [](const FormatInfo& row) { return row.name; }));
}

double decode(std::uint32_t code, Format format) {
  return detail::to_double(detail::unpack(code, info(format)));
}

std::uint32_t encode(double value, Format format, Overflow overflow) {
  if (format == Format::ue8m0) return encode_power(detail::from_double(value), overflow);
  return detail::round_to_nearest(detail::from_double(value), info(format), overflow);
}

}  // namespace mmaemu
