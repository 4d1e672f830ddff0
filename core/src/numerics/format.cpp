#include "mmaemu/format.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <utility>

#include "mmaemu/error.h"
#include "numerics/number.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

// In the order of the enumeration.
constexpr std::array<FormatInfo, 6> format_table{{
    {Format::e4m3, "e4m3", 1, 4, 3, 0, false, 0x7E, 0x7F},
    {Format::e5m2, "e5m2", 1, 5, 2, 0, true, 0x7B, 0x7F},
    {Format::fp16, "fp16", 2, 5, 10, 0, true, 0x7BFF, 0x7FFF},
    {Format::bf16, "bf16", 2, 8, 7, 0, true, 0x7F7F, 0x7FFF},
    {Format::tf32, "tf32", 4, 8, 10, 13, true, 0x7F7FE000, 0x7FFFFFFF},
    {Format::fp32, "fp32", 4, 8, 23, 0, true, 0x7F7FFFFF, 0x7FFFFFFF},
}};

constexpr std::array<std::pair<std::string_view, Format>, 8> torch_names{{
    {"float8_e4m3fn", Format::e4m3},
    {"e4m3fn", Format::e4m3},
    {"float8_e5m2", Format::e5m2},
    {"float16", Format::fp16},
    {"half", Format::fp16},
    {"bfloat16", Format::bf16},
    {"float32", Format::fp32},
    {"float", Format::fp32},
}};

detail::Number unpack_double(double value) {
  constexpr std::uint64_t one = std::uint64_t{1} << 52;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const bool negative = (bits >> 63) != 0;
  const auto field = static_cast<int>((bits >> 52) & 0x7FF);
  const std::uint64_t fraction = bits & (one - 1);
  if (field == 0x7FF) {
    return {.negative = negative,
            .kind = fraction == 0 ? detail::Number::infinite : detail::Number::nan};
  }
  return {.significand = fraction | (field != 0 ? one : 0),
          .exponent = std::max(field, 1) - 1023,
          .fraction_bits = 52,
          .negative = negative};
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
      fmt::format("unknown format {}; the formats are {}", detail::quote(text),
                  detail::join(format_table, [](const FormatInfo& row) { return row.name; })));
}

double decode(std::uint32_t code, Format format) {
  return detail::to_double(detail::unpack(code, info(format)));
}

std::uint32_t encode(double value, Format format, Overflow overflow) {
  return detail::round_to_nearest(unpack_double(value), info(format), overflow);
}

}  // namespace mmaemu
