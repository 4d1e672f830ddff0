// The numbers of the wide model: codes as exact values, and back.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <map>
#include <string>

namespace model {

/// A magnitude in units of 2^-320, with its highest limb first, so that arrays compare as numbers.
class Wide {
 public:
  Wide() = default;
  Wide(std::uint64_t integer, int exponent) {
    for (; integer != 0; integer &= integer - 1) {
      const int place = exponent + std::countr_zero(integer) + fraction;
      limbs_.at(limbs - 1 - place / 32) |= 1U << (place % 32);
    }
  }

  auto operator<=>(const Wide&) const = default;

  Wide operator+(const Wide& other) const { return combine(other, 1); }
  Wide operator-(const Wide& other) const { return combine(other, -1); }

  /// floor(log2(this)); it must not be zero.
  [[nodiscard]] int log2() const {
    int limb = 0;
    while (limbs_.at(limb) == 0) ++limb;
    return (limbs - limb) * 32 - 1 - std::countl_zero(limbs_[limb]) - fraction;
  }

  [[nodiscard]] Wide without_bits_below(int exponent) const {
    Wide result = *this;
    for (int limb = 0; limb < limbs; ++limb) {
      const int dropped = std::clamp(exponent + fraction - (limbs - 1 - limb) * 32, 0, 32);
      result.limbs_[limb] &= static_cast<std::uint32_t>(~std::uint64_t{0} << dropped);
    }
    return result;
  }

 private:
  static constexpr int limbs = 20;
  static constexpr int fraction = 320;

  [[nodiscard]] Wide combine(const Wide& other, std::int64_t sign) const {
    Wide result;
    std::int64_t carry = 0;
    for (int limb = limbs - 1; limb >= 0; --limb) {
      carry += limbs_[limb] + sign * other.limbs_[limb];
      result.limbs_[limb] = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
    return result;
  }

  std::array<std::uint32_t, limbs> limbs_{};
};

struct Layout {
  int width;
  int fraction;
  int emin;
  std::uint32_t first_special;  ///< Inf, or e4m3's NaN; past the last code where there is neither
  bool one_zero = false;        ///< and NaN in the place of -0
};

inline const Layout& layout_of(const std::string& name) {
  static const std::map<std::string, Layout> layouts{{"e4m3", {8, 3, -6, 0x7F}},
                                                     {"e5m2", {8, 2, -14, 0x7C}},
                                                     {"fp16", {16, 10, -14, 0x7C00}},
                                                     {"bf16", {16, 7, -126, 0x7F80}},
                                                     {"tf32", {32, 23, -126, 0x7F800000}},
                                                     {"fp32", {32, 23, -126, 0x7F800000}},
                                                     {"e3m2", {6, 2, -2, 0x20}},
                                                     {"e2m3", {6, 3, 0, 0x20}},
                                                     {"e2m1", {4, 1, 0, 0x8}},
                                                     {"e4m3fnuz", {8, 3, -7, 0x80, true}},
                                                     {"e5m2fnuz", {8, 2, -15, 0x80, true}}};
  return layouts.at(name);
}

inline std::uint32_t sign_of(const Layout& layout) { return 1U << (layout.width - 1); }

/// integer * 2^last_place, unless it is NaN or infinite.
struct Value {
  bool nan = false;
  bool infinite = false;
  bool negative = false;
  std::uint64_t integer = 0;
  int last_place = 0;
  int exponent = 0;        ///< by which it is aligned
  bool cancelled = false;  ///< its exponent counts even if it is zero

  [[nodiscard]] bool zero() const { return !nan && !infinite && integer == 0; }
  [[nodiscard]] Wide magnitude() const { return {integer, last_place}; }
};

/// Reads every code as finite: the first special one is then where overflow begins.
inline Value finite_value(std::uint32_t magnitude, const Layout& layout) {
  const std::uint32_t per_binade = 1U << layout.fraction;
  Value value{.integer = magnitude, .last_place = layout.emin - layout.fraction};
  if (magnitude >= 2 * per_binade) {
    value.integer = per_binade + magnitude % per_binade;
    value.last_place += static_cast<int>(magnitude / per_binade) - 1;
  }
  return value;
}

inline Value read(std::uint32_t code, const std::string& format, int emin) {
  const Layout& layout = layout_of(format);
  if (format == "tf32") code &= 0xFFFFE000;
  const std::uint32_t magnitude = code % sign_of(layout);
  Value value = finite_value(magnitude, layout);
  value.negative = code >= sign_of(layout);
  value.infinite = magnitude == layout.first_special && format != "e4m3";
  value.nan = layout.one_zero ? code == 0x80 : magnitude >= layout.first_special && !value.infinite;
  if (value.integer != 0) value.exponent = std::max(value.magnitude().log2(), emin);
  return value;
}

inline Value read(std::uint32_t code, const std::string& format) {
  return read(code, format, layout_of(format).emin);
}

inline Value times(const Value& x, const Value& y) {
  const bool nan = x.nan || y.nan || (x.infinite && y.zero()) || (y.infinite && x.zero());
  return {nan,
          !nan && (x.infinite || y.infinite),
          x.negative != y.negative,
          x.integer * y.integer,
          x.last_place + y.last_place,
          x.exponent + y.exponent};
}

/// Searches the codes for the two that enclose the magnitude.
inline std::uint32_t nearest(const Wide& magnitude, bool negative, const Layout& layout) {
  const auto value_of = [&](std::uint32_t code) { return finite_value(code, layout).magnitude(); };
  std::uint32_t low = 0;
  std::uint32_t high = layout.first_special;
  while (high - low > 1) {
    const std::uint32_t middle = low + (high - low) / 2;
    (value_of(middle) <= magnitude ? low : high) = middle;
  }
  const auto side = magnitude + magnitude <=> value_of(low) + value_of(high);
  std::uint32_t code = std::is_lt(side) || (std::is_eq(side) && low % 2 == 0) ? low : high;
  if (layout.width <= 8) code = std::min(code, layout.first_special - 1);
  return code + (negative && (code != 0 || !layout.one_zero) ? sign_of(layout) : 0);
}

inline std::uint32_t write(const Value& value, const std::string& format) {
  const Layout& layout = layout_of(format);
  if (value.nan) return sign_of(layout) - (layout.one_zero ? 0 : 1);
  return nearest(value.infinite ? Wide(1, 300) : value.magnitude(), value.negative, layout);
}

}  // namespace model
