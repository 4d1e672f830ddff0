// The FP8 micro-kernel for a target with no rounding modes and no fused multiply-add: WebAssembly.
//
// A block is summed in units of its last place, u = 2^(E-F). A product has at most 8 bits and 1/u
// is a power of two, so a * b / u is exact and trunc() cuts it as the tensor core does. The sum is
// an integer below 2^21, so no addition rounds either.
#pragma once

#include "kernel/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

constexpr int group_rows = 4;

/// The largest product exponent of each output, as an fp32 exponent field. It is at least -32,
/// below which no FP8 product or sum has a bit.
template <int Block, int Rows>
HWY_INLINE void survey(const PackedRow* a, const PackedPanel& b, int first,
                       std::uint8_t (*largest)[panel_width]) {
  Bytes found[Rows];
  for (Bytes& vector : found) vector = hn::Set(u8, 127 - 32);
#pragma clang loop unroll_count(4)
  for (int k = first; k < first + Block; ++k) {
    const Bytes b_exponents = hn::Load(u8, b.exponents[k]);
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const Bytes a_exponent = hn::BitCast(u8, hn::Set(i32, a[row].exponents[k]));
      found[row] = hn::Max(found[row], hn::Add(a_exponent, b_exponents));
    }
  }
  for (int row = 0; row < Rows; ++row) hn::Store(found[row], u8, largest[row]);
}

template <int Block>
HWY_INLINE void add_block(const Unit& unit, const float* a, const float* b,
                          const std::uint8_t* largest, float* accumulators) {
  // The bits of 2^(F-E) and of 2^E add up to this, as do those of 2^(E-F) and 2^(F-E) with F = 0.
  const auto twice_the_bias = [](int shift) { return hn::Set(i32, (254U + shift) << 23); };
  const hn::Rebind<std::uint8_t, decltype(i32)> four_bytes;
  Floats scales[4];
  Floats sums[4];
#pragma unroll
  for (int v = 0; v < 4; ++v) {
    const Floats c = hn::Load(f32, accumulators + v * lanes);
    const Ints exponent =
        hn::Max(hn::And(hn::BitCast(i32, c), hn::Set(i32, 0x7F800000)),
                hn::ShiftLeft<23>(hn::PromoteTo(i32, hn::LoadU(four_bytes, largest + v * lanes))));
    scales[v] = hn::BitCast(f32, hn::Sub(twice_the_bias(unit.term_bits), exponent));
    sums[v] = hn::Trunc(hn::Mul(c, scales[v]));
  }
#pragma clang loop unroll_count(2)
  for (int k = 0; k < Block; ++k) {
    const Floats a_value = hn::Set(f32, a[k]);
#pragma unroll
    for (int v = 0; v < 4; ++v) {
      const Floats product = hn::Mul(a_value, hn::Load(f32, b + k * panel_width + v * lanes));
      sums[v] = hn::Add(sums[v], hn::Trunc(hn::Mul(product, scales[v])));
    }
  }
  const Floats result_mask = hn::BitCast(f32, hn::Set(i32, -(1 << (23 - unit.result_bits))));
#pragma unroll
  for (int v = 0; v < 4; ++v) {
    const Floats last_place =
        hn::BitCast(f32, hn::Sub(twice_the_bias(0), hn::BitCast(i32, scales[v])));
    const Floats sum = hn::Add(sums[v], hn::Zero(f32));  // Terms that are all cut to -0 give +0.
    hn::Store(hn::And(hn::Mul(sum, last_place), result_mask), f32, accumulators + v * lanes);
  }
}

/// Whole groups of Rows rows, then the rest one by one.
template <int Block, int Rows = group_rows>
HWY_NOINLINE void multiply_rows(const Unit unit, const PackedRow* a, const PackedPanel& b, int rows,
                                int depth, float* accumulators) {
  for (; rows >= Rows; rows -= Rows, a += Rows, accumulators += Rows * panel_width) {
    for (int k = 0; k < depth; k += Block) {
      alignas(16) std::uint8_t largest[Rows][panel_width];
      survey<Block, Rows>(a, b, k, largest);
#pragma nounroll
      for (int row = 0; row < Rows; ++row) {
        add_block<Block>(unit, &a[row].values[k], b.values[k], largest[row],
                         accumulators + row * panel_width);
      }
    }
  }
  if constexpr (Rows > 1) multiply_rows<Block, 1>(unit, a, b, rows, depth, accumulators);
}

inline void multiply(const Unit& unit, const std::byte* a, const std::byte* b, int rows, int strips,
                     bool restart, float* accumulators) {
  if (restart) std::fill_n(accumulators, rows * panel_width, 0.0F);
  const auto run = unit.block == 16 ? multiply_rows<16> : multiply_rows<32>;
  run(unit, reinterpret_cast<const PackedRow*>(a), *reinterpret_cast<const PackedPanel*>(b), rows,
      strips * strip_depth, accumulators);
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
