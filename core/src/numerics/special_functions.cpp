#include "numerics/special_functions.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "numerics/epilogue.h"

namespace mmaemu::detail {
namespace {

constexpr float plus_infinity = std::numeric_limits<float>::infinity();

/// t^2 / 2^19, without the partial products that lie below that unit.
std::int64_t short_square(std::uint32_t t) {
  std::int64_t sum = 0;
  for (; t != 0; t &= t - 1) {
    const std::int64_t lowest = t & -t;
    sum += (lowest * lowest >> 19) + (2 * lowest * (t - lowest) >> 19);
  }
  return sum;
}

/// In units of 2^-40. The offset t has 17 bits.
std::int64_t parabola(const Parabolas& table, std::uint32_t row, std::uint32_t t) {
  const auto [c0, c1, c2] = table.coefficients(row);
  return c0 + c1 * t + c2 * short_square(t);
}

/// units * 2^last_place, cut to 24 bits. It is positive, and below 2^128.
float cut_result(std::int64_t units, int last_place) {
  const int zeros = std::countl_zero(static_cast<std::uint64_t>(units));
  const int field = last_place + 63 - zeros + 127;
  if (field < 1) return 0;
  const auto fraction = static_cast<std::uint64_t>(units) << zeros >> 40 & 0x7FFFFF;
  return float_of(static_cast<std::uint32_t>(field) << 23 | static_cast<std::uint32_t>(fraction));
}

/// A normal number is 2^exponent * (1 + fraction / 2^23), apart from its sign.
struct Normal {
  int exponent;
  std::uint32_t fraction;

  explicit Normal(float x)
      : exponent(static_cast<int>(bits_of(x) >> 23 & 255) - 127), fraction(bits_of(x) & 0x7FFFFF) {}
};

}  // namespace

float ex2(float x) {
  if (std::isnan(x)) return gpu_nan;
  if (std::abs(x) >= 128) return x < 0 ? 0 : plus_infinity;
  auto fixed = static_cast<std::int32_t>(std::abs(flushed(x)) * 0x1p23F);
  if (x < 0) fixed = fixed % (1 << 23) == 0 ? -fixed : -fixed - 1;
  const std::uint32_t fraction = fixed & 0x7FFFFF;
  return cut_result(parabola(ex2_parabolas, fraction >> 17, fraction & 0x1FFFF),
                    (fixed >> 23) - 40);
}

float lg2(float x) {
  if (flushed(x) == 0) return -plus_infinity;
  if (std::isnan(x) || x < 0) return gpu_nan;
  if (x == plus_infinity) return x;
  if (x == 1) return 0;
  const auto [exponent, fraction] = Normal(x);
  const std::int64_t units = exponent * (std::int64_t{1} << 36) +
                             (parabola(lg2_parabolas, fraction >> 17, fraction & 0x1FFFF) >> 4);
  return units < 0 ? -cut_result(-units - 1, -36) : cut_result(units, -36);
}

float rcp(float x) {
  if (std::isnan(x)) return gpu_nan;
  if (flushed(x) == 0) return std::copysign(plus_infinity, x);
  const auto [exponent, fraction] = Normal(x);
  const std::int64_t units = parabola(rcp_parabolas, fraction >> 16, 2 * (fraction & 0xFFFF));
  return std::copysign(cut_result(units, -exponent - 41), x);
}

float rsq(float x) {
  if (flushed(x) == 0) return std::copysign(plus_infinity, x);
  if (std::isnan(x) || x < 0) return gpu_nan;
  if (x == plus_infinity) return 0;
  const auto [exponent, fraction] = Normal(x);
  const std::uint32_t is_odd = exponent & 1;
  const std::int64_t units =
      is_odd == 0 && fraction == 0
          ? std::int64_t{1} << 41
          : parabola(rsq_parabolas, 64 * is_odd + (fraction >> 17), fraction & 0x1FFFF);
  return cut_result(units, -(exponent >> 1) - 41);
}

float cuda_exp2f(float x) {
  if (!(x < -126)) return ex2(x);
  const float root = ex2(x / 2);
  return root * root;
}

float cuda_expf(float x) {
  if (std::isnan(x)) return gpu_nan;
  const double place = std::clamp(fused(x, log2_e_by_252, 0.5F), 0.0F, 1.0F);
  const int n = static_cast<int>(252 * place) - 126;
  const float rest = fused(x, log2_e_rest, fused(x, log2_e, static_cast<float>(-n)));
  return ex2(rest) * float_of((n + 127) << 23);
}

float cuda_logf(float x) {
  if (x == 0) return -plus_infinity;
  if (std::isnan(x) || x < 0) return gpu_nan;
  if (x == plus_infinity) return x;
  const bool is_subnormal = flushed(x) == 0;
  const std::uint32_t bits = bits_of(is_subnormal ? x * 0x1p23F : x);
  const int n = static_cast<std::int32_t>(bits - two_thirds_bits) >> 23;
  const float f = float_of(bits - (n << 23)) - 1;
  float sum = 0;
  for (const float coefficient : log_polynomial) sum = fused(sum, f, coefficient);
  return fused(static_cast<float>(is_subnormal ? n - 23 : n), ln_2, fused(f, f * sum, f));
}

float special_of(Special function, float x) {
  constexpr std::array functions{ex2, lg2, rcp, rsq, cuda_exp2f, cuda_expf, cuda_logf};
  return functions.at(static_cast<std::size_t>(function))(x);
}

}  // namespace mmaemu::detail
