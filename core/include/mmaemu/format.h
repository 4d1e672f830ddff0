// Floating-point formats, and conversions between their codes (bit patterns) and values.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace mmaemu {

/// In memory, a code of 4 or 6 bits takes the low bits of a byte. ue8m0 is for scales: a power of
/// two, with no sign and no zero. The last two are the FP8 of AMD's CDNA 3.
enum class Format {
  e4m3,
  e5m2,
  fp16,
  bf16,
  tf32,
  fp32,
  e3m2,
  e2m3,
  e2m1,
  ue8m0,
  e4m3fnuz,
  e5m2fnuz
};

constexpr bool is_ocp_fp8(Format format) {
  return format == Format::e4m3 || format == Format::e5m2;
}
constexpr bool is_fnuz(Format format) {
  return format == Format::e4m3fnuz || format == Format::e5m2fnuz;
}
constexpr bool is_fp8(Format format) { return is_ocp_fp8(format) || is_fnuz(format); }
constexpr bool is_16_bit(Format format) { return format == Format::fp16 || format == Format::bf16; }

struct FormatInfo {
  Format format;
  std::string_view name;
  int bytes;
  int exponent_bits;
  int fraction_bits;
  int ignored_bits;  ///< low bits of the word that are not part of the number (tf32)
  bool has_infinity;
  std::uint32_t largest_code;  ///< of the largest finite value
  std::uint32_t nan_code;      ///< the NaN that tensor cores produce; largest_code if there is none
  bool is_fnuz = false;        ///< the code of -0 is its one NaN, and its bias is larger by 1

  [[nodiscard]] constexpr int bias() const {
    return (1 << (exponent_bits - 1)) - (is_fnuz ? 0 : 1);
  }
  [[nodiscard]] constexpr int min_exponent() const { return 1 - bias(); }
  [[nodiscard]] constexpr std::uint32_t sign_bit() const {
    return 1U << (exponent_bits + fraction_bits + ignored_bits);
  }
  [[nodiscard]] constexpr bool has_nan() const { return nan_code != largest_code; }
};

std::span<const FormatInfo> formats();
const FormatInfo& info(Format format);
inline std::string_view name(Format format) { return info(format).name; }

/// Takes our names and torch's ("torch.float8_e4m3fn"), in any letter case.
Format parse_format(std::string_view text);

/// The exact value of a code.
double decode(std::uint32_t code, Format format);

enum class Overflow {
  to_infinity,  ///< as IEEE 754; NaN in a format with no infinity; those with neither saturate
  saturate,     ///< to the largest finite value; an infinity stays if the format has one
};

/// The nearest code, ties to even.
std::uint32_t encode(double value, Format format, Overflow overflow = Overflow::to_infinity);

}  // namespace mmaemu
