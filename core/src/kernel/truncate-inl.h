// The FP8 micro-kernel for a target with no rounding modes and no fused multiply-add: WebAssembly.
//
// A block is summed in units of its last place, u = 2^(E-F). A product has at most 8 bits and 1/u
// is a power of two, so a * b / u is exact and trunc() cuts it as the tensor core does. The sum is
// an integer below 2^21, so no addition rounds either.
//
// E needs a *survey* of the products' exponents, in bytes. Each row's loop surveys the next row.
#pragma once

#include "kernel/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

/// A row's sums and scales take half of x86's registers.
constexpr int group_rows = 1;

/// A survey is of fp32 exponent fields. No FP8 product or sum has a bit below 2^-32.
HWY_INLINE Bytes empty_survey() { return hn::Set(u8, 127 - 32); }

HWY_INLINE Bytes survey(Bytes largest, std::int32_t a_exponent, const std::uint8_t* b_exponents) {
  return hn::Max(largest,
                 hn::Add(hn::BitCast(u8, hn::Set(i32, a_exponent)), hn::Load(u8, b_exponents)));
}

/// 2^shift / x, for powers of two.
HWY_INLINE Floats divide_power(int shift, Ints x) {
  return hn::BitCast(f32, hn::Sub(hn::Set(i32, (2 * 127U + shift) << 23), x));
}

/// Adds the block at `first` to a row whose survey is given, and returns that of the next row.
template <int Block, bool HasNext>
HWY_INLINE Bytes add_to_row(const Unit& unit, const PackedRow* a, const PackedPanel& b, int first,
                            Bytes surveyed, float* accumulators) {
  const Words halves[2]{hn::ShiftLeft<7>(hn::PromoteLowerTo(u16, surveyed)),
                        hn::ShiftLeft<7>(hn::PromoteUpperTo(u16, surveyed))};
  Floats scales[4];
  Floats sums[4];
#pragma unroll
  for (int v = 0; v < 4; ++v) {
    const Words largest = v % 2 == 0 ? hn::InterleaveLower(u16, hn::Zero(u16), halves[v / 2])
                                     : hn::InterleaveUpper(u16, hn::Zero(u16), halves[v / 2]);
    const Floats c = hn::Load(f32, accumulators + v * lanes);
    const Ints c_exponent = hn::And(hn::BitCast(i32, c), hn::Set(i32, 0x7F800000));
    scales[v] = divide_power(unit.term_bits, hn::Max(c_exponent, hn::BitCast(i32, largest)));
    sums[v] = hn::Trunc(hn::Mul(c, scales[v]));
  }

  Bytes next = empty_survey();
  const float* a_values = a->values + first;
  const std::int32_t* a_exponents = a[HasNext ? 1 : 0].exponents + first;
  const float* b_values = b.values[first];
  const std::uint8_t* b_exponents = b.exponents[first];
  // V8 runs this loop more slowly if it is unrolled, or if its addresses are worked out from k.
#pragma nounroll
  for (int k = 0; k < Block; ++k, b_values += panel_width, b_exponents += panel_width) {
    const Floats a_value = hn::Set(f32, *opaque(a_values++));
    const float* b_row = opaque(b_values);
#pragma unroll
    for (int v = 0; v < 4; ++v) {
      const Floats product = hn::Mul(a_value, hn::Load(f32, b_row + v * lanes));
      sums[v] = hn::Add(sums[v], hn::Trunc(hn::Mul(product, scales[v])));
    }
    if constexpr (HasNext) next = survey(next, *opaque(a_exponents++), opaque(b_exponents));
  }

  const Floats result_mask = hn::BitCast(f32, hn::Set(i32, -(1 << (23 - unit.result_bits))));
#pragma unroll
  for (int v = 0; v < 4; ++v) {
    const Floats last_place = divide_power(0, hn::BitCast(i32, scales[v]));
    const Floats sum = hn::Add(sums[v], hn::Zero(f32));  // Terms that are all cut to -0 give +0.
    hn::Store(hn::And(hn::Mul(sum, last_place), result_mask), f32, accumulators + v * lanes);
  }
  return next;
}

template <int Block>
HWY_NOINLINE void add_block(const Unit unit, const PackedRow* a, const PackedPanel& b, int first,
                            int rows, float* accumulators) {
  Bytes surveyed = empty_survey();
  for (int k = 0; k < Block; ++k) {
    surveyed = survey(surveyed, a->exponents[first + k], b.exponents[first + k]);
  }
  for (; rows > 1; --rows, ++a, accumulators += panel_width) {
    surveyed = add_to_row<Block, true>(unit, a, b, first, surveyed, accumulators);
  }
  add_to_row<Block, false>(unit, a, b, first, surveyed, accumulators);
}

inline void multiply(const Unit& unit, const std::byte* a, const std::byte* b, const Piece& piece,
                     bool restart, float* accumulators) {
  const auto& [gemm, first_row, rows, panel, slab] = piece;
  if (restart) std::fill_n(accumulators, rows * panel_width, 0.0F);
  const auto add = unit.block == 16 ? add_block<16> : add_block<32>;
  for (int first = 0; first < slab.strips() * strip_depth; first += unit.block) {
    add(unit, reinterpret_cast<const PackedRow*>(a), *reinterpret_cast<const PackedPanel*>(b),
        first, rows, accumulators);
  }
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
