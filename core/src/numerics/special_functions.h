// The special-function unit, and CUDA's functions that are built on it. All need DefaultFloatMode.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "mmaemu/special.h"
#include "numerics/special_rows.h"

namespace mmaemu::detail {

/// Each row is a parabola c0 + c1 * t + c2 * t^2, in one word: from the top, 32 bits count the
/// steps of c0, 20 those of c1, and 12 those of c2.
struct Parabolas {
  const std::uint64_t* rows;
  int c0_step;
  int c0_offset;
  int c1_step;
  int c2_step;

  [[nodiscard]] std::array<std::int64_t, 3> coefficients(std::uint32_t row) const {
    const auto word = static_cast<std::int64_t>(rows[row]);
    return {(word >> 32) * c0_step + c0_offset, (word >> 12 & 0xFFFFF) * c1_step,
            (word & 0xFFF) * c2_step};
  }
};

inline constexpr Parabolas ex2_parabolas{ex2_rows, 1 << 15, 24456, 4, 4};
inline constexpr Parabolas lg2_parabolas{lg2_rows, 1 << 14, 3348, 4, -8};
inline constexpr Parabolas rcp_parabolas{rcp_rows, 1 << 15, 8092, -2, 4};
inline constexpr Parabolas rsq_parabolas{rsq_rows, 1 << 15, 32766, -2, 8};

inline constexpr auto gpu_nan = std::bit_cast<float>(0x7FFFFFFFU);
inline constexpr auto ln_2 = std::bit_cast<float>(0x3F317218U);
inline constexpr auto log2_e = std::bit_cast<float>(0x3FB8AA3BU);
inline constexpr auto log2_e_rest = std::bit_cast<float>(0x32A57060U);
inline constexpr auto log2_e_by_252 = std::bit_cast<float>(0x3BBB989DU);
/// logf() reduces its argument to between this and twice this.
inline constexpr std::uint32_t two_thirds_bits = 0x3F2AAAAB;
/// Of (log(1 + f) - f) / f^2, the highest power first.
inline constexpr auto log_polynomial = std::bit_cast<std::array<float, 9>>(
    std::array<std::uint32_t, 9>{0xBE055027, 0x3E1039F6, 0xBDF8CDCC, 0x3E0F2955, 0xBE2AD8B9,
                                 0x3E4CED0B, 0xBE7FFF22, 0x3EAAAA78, 0xBF000000});

/// A subnormal becomes the zero of its sign.
inline float flushed(float x) { return x > -0x1p-126F && x < 0x1p-126F ? x * 0 : x; }

float ex2(float x);
float lg2(float x);
float rcp(float x);
float rsq(float x);
float cuda_exp2f(float x);
float cuda_expf(float x);
float cuda_logf(float x);

float special_of(Special function, float x);

}  // namespace mmaemu::detail
