// The functions of numerics/special_functions.h, on vectors.
#if defined(MMAEMU_SPECIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_SPECIAL_INL_H
#undef MMAEMU_SPECIAL_INL_H
#else
#define MMAEMU_SPECIAL_INL_H
#endif

#include <cstring>

#include "kernel/vectors-inl.h"
#include "numerics/special_functions.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::sfu {

HWY_INLINE Ints ints(std::int32_t value) { return hn::Set(i32, value); }
HWY_INLINE Floats floats(float value) { return hn::Set(f32, value); }
HWY_INLINE Ints bits_in(Floats x) { return hn::BitCast(i32, x); }
HWY_INLINE Ints low_bits(Ints x, int count) { return hn::And(x, ints((1 << count) - 1)); }
HWY_INLINE Ints exponent_of(Floats x) {
  return hn::Sub(hn::ShiftRight<23>(bits_in(hn::Abs(x))), ints(127));
}
HWY_INLINE auto is_flushed(Floats x) { return hn::Lt(hn::Abs(x), floats(0x1p-126F)); }
HWY_INLINE Floats nan_unless(hn::Mask<decltype(f32)> is_number, Floats x) {
  return hn::IfThenElse(is_number, x, floats(gpu_nan));
}

/// With one rounding on every target.
HWY_INLINE Floats fma(Floats a, Floats b, Floats c) {
#if HWY_ARCH_WASM || HWY_TARGET == HWY_SSE4
  alignas(16) float each[3][lanes];
  hn::Store(a, f32, each[0]);
  hn::Store(b, f32, each[1]);
  hn::Store(c, f32, each[2]);
  for (int i = 0; i < lanes; ++i) each[0][i] = fused(each[0][i], each[1][i], each[2][i]);
  return hn::Load(f32, each[0]);
#else
  return hn::MulAdd(a, b, c);
#endif
}

/// The top eight bits of t give their whole square, but for its last bit. Each lower one gives what
/// is left of its product with those eight, and two lower ones give nothing.
HWY_INLINE Ints short_square(Ints t) {
  const Ints top = hn::ShiftRight<9>(t);
  Ints sum = hn::ShiftRight<1>(hn::Mul(top, top));
#pragma GCC unroll 7
  for (int bit = 2; bit < 9; ++bit) {
    const Ints is_set = hn::ShiftRight<31>(hn::ShiftLeftSame(t, 31 - bit));
    sum = hn::Add(sum, hn::And(is_set, hn::ShiftRightSame(top, 9 - bit)));
  }
  return sum;
}

/// high * 2^20 + low, where low has 20 bits.
struct Units {
  Ints high;
  Ints low;
};

/// A parabola's value has 42 bits. `coarse` counts units of 2^-28, and the low 12 bits of `fine`
/// are the rest.
struct Value {
  Ints coarse;
  Ints fine;

  /// In units of 2^-36.
  [[nodiscard]] HWY_INLINE Units units() const {
    return {hn::ShiftRight<12>(coarse),
            hn::Or(hn::ShiftLeft<8>(low_bits(coarse, 12)), low_bits(hn::ShiftRight<4>(fine), 8))};
  }
};

/// For a power of two, of either sign.
template <int Factor>
HWY_INLINE Ints times(Ints x) {
  const Ints shifted = hn::ShiftLeft<std::countr_zero(static_cast<unsigned>(Factor))>(x);
  return Factor < 0 ? hn::Neg(shifted) : shifted;
}

template <const Parabolas& Table>
HWY_INLINE Value parabola(Ints row, Ints t) {
  const auto* halves = reinterpret_cast<const std::int32_t*>(Table.rows);
  const Ints slopes = hn::GatherIndex(i32, halves, hn::Add(row, row));
  const Ints c0 = hn::GatherIndex(i32, halves + 1, hn::Add(row, row));
  const Ints c1 = times<Table.c1_step>(hn::ShiftRight<12>(slopes));
  const Ints c2 = times<Table.c2_step>(low_bits(slopes, 12));
  const Ints fine = hn::Add(hn::Add(hn::Mul(c1, low_bits(t, 12)), hn::Mul(c2, short_square(t))),
                            ints(Table.c0_offset));
  const Ints coarse =
      hn::Add(hn::Add(times<Table.c0_step / 4096>(c0), hn::Mul(c1, hn::ShiftRight<12>(t))),
              hn::ShiftRight<12>(fine));
  return {coarse, fine};
}

/// units * 2^last_place, cut to 24 bits. It is positive, and below 2^128.
HWY_INLINE Floats cut_result(const Units& units, Ints last_place) {
  const Floats high = hn::Mul(hn::ConvertTo(f32, units.high), floats(0x1p20F));
  const Floats low = hn::ConvertTo(f32, units.low);
  const Floats sum = hn::Add(high, low);
  const Ints cut =
      hn::Add(bits_in(sum), bits_in(hn::VecFromMask(f32, hn::Gt(hn::Sub(sum, high), low))));
  const Ints field = hn::Add(hn::ShiftRight<23>(cut), last_place);
  const Ints bits = hn::Or(hn::ShiftLeft<23>(field), low_bits(cut, 23));
  return hn::BitCast(f32, hn::IfThenElseZero(hn::Gt(field, ints(0)), bits));
}

HWY_INLINE Floats ex2(Floats x) {
  const Floats size = hn::BitCast(f32, hn::Min(bits_in(hn::Abs(x)), bits_in(floats(128))));
  const Ints magnitude = hn::ConvertTo(i32, hn::Mul(size, floats(0x1p23F)));
  const Ints negated =
      hn::Sub(hn::Not(magnitude), hn::VecFromMask(i32, hn::Eq(low_bits(magnitude, 23), ints(0))));
  const Ints fixed = hn::IfThenElse(hn::Lt(bits_in(x), ints(0)), negated, magnitude);
  // The value lies in [1, 2), so its leading one adds 1 to the exponent field.
  const Ints value =
      parabola<ex2_parabolas>(low_bits(hn::ShiftRight<17>(fixed), 6), low_bits(fixed, 17)).coarse;
  const Ints field = hn::Add(hn::ShiftRight<23>(fixed), ints(126));
  const Ints bits = hn::Add(hn::ShiftLeft<23>(field), hn::ShiftRight<5>(value));
  return nan_unless(hn::Eq(x, x), hn::BitCast(f32, hn::AndNot(hn::ShiftRight<31>(field), bits)));
}

/// A logarithm's special cases.
HWY_INLINE Floats as_logarithm(Floats x, hn::Mask<decltype(f32)> is_zero, Floats y) {
  y = nan_unless(hn::Gt(x, floats(0)), hn::IfThenElse(hn::Eq(x, hn::Inf(f32)), x, y));
  return hn::IfThenElse(is_zero, hn::Neg(hn::Inf(f32)), y);
}

HWY_INLINE Floats lg2(Floats x) {
  const auto [high, low] =
      parabola<lg2_parabolas>(low_bits(hn::ShiftRight<17>(bits_in(x)), 6), low_bits(bits_in(x), 17))
          .units();
  const Ints whole = hn::Add(hn::ShiftLeft<16>(exponent_of(x)), high);
  const Ints sign = hn::ShiftRight<31>(whole);
  const Floats size =
      cut_result({hn::Xor(whole, sign), low_bits(hn::Xor(low, sign), 20)}, ints(-36));
  const Floats y = hn::CopySignToAbs(size, hn::BitCast(f32, sign));
  return as_logarithm(x, is_flushed(x), hn::IfThenZeroElse(hn::Eq(x, floats(1)), y));
}

HWY_INLINE Floats rcp(Floats x) {
  const Units units = parabola<rcp_parabolas>(low_bits(hn::ShiftRight<16>(bits_in(x)), 7),
                                              hn::ShiftLeft<1>(low_bits(bits_in(x), 16)))
                          .units();
  const Floats size = hn::IfThenElse(is_flushed(x), hn::Inf(f32),
                                     cut_result(units, hn::Sub(ints(-37), exponent_of(x))));
  return nan_unless(hn::Eq(x, x), hn::CopySignToAbs(size, x));
}

HWY_INLINE Floats rsq(Floats x) {
  // The fraction, and above it whether the exponent is odd.
  const Ints place = low_bits(hn::Xor(bits_in(x), ints(1 << 23)), 24);
  const auto [high, low] =
      parabola<rsq_parabolas>(hn::ShiftRight<17>(place), low_bits(place, 17)).units();
  const auto is_exact = hn::Eq(place, ints(0));
  const Floats y =
      cut_result({hn::IfThenElse(is_exact, ints(1 << 17), high), hn::IfThenZeroElse(is_exact, low)},
                 hn::Sub(ints(-37), hn::ShiftRight<1>(exponent_of(x))));
  return hn::IfThenElse(
      is_flushed(x), hn::CopySignToAbs(hn::Inf(f32), x),
      nan_unless(hn::Gt(x, floats(0)), hn::IfThenZeroElse(hn::Eq(x, hn::Inf(f32)), y)));
}

HWY_INLINE Floats cuda_exp2f(Floats x) {
  const auto is_halved = hn::Lt(x, floats(-126));
  const Floats y = ex2(hn::IfThenElse(is_halved, hn::Mul(x, floats(0.5F)), x));
  return hn::IfThenElse(is_halved, hn::Mul(y, y), y);
}

HWY_INLINE Floats cuda_expf(Floats x) {
  const Floats place =
      hn::Min(hn::Max(fma(x, floats(log2_e_by_252), floats(0.5F)), floats(0)), floats(1));
  // The rounded product may have reached an integer that the exact one has not.
  const Floats rounded = hn::Floor(hn::Mul(place, floats(252)));
  const auto is_above = hn::Lt(fma(place, floats(252), hn::Neg(rounded)), floats(0));
  const Floats minus_n = hn::Sub(hn::IfThenElse(is_above, floats(127), floats(126)), rounded);
  const Floats rest = fma(x, floats(log2_e_rest), fma(x, floats(log2_e), minus_n));
  const Ints power = hn::ShiftLeft<23>(hn::Sub(ints(127), hn::ConvertTo(i32, minus_n)));
  return nan_unless(hn::Eq(x, x), hn::Mul(ex2(rest), hn::BitCast(f32, power)));
}

HWY_INLINE Floats cuda_logf(Floats x) {
  const auto is_subnormal = is_flushed(x);
  const Ints bits = bits_in(hn::Abs(hn::IfThenElse(is_subnormal, hn::Mul(x, floats(0x1p23F)), x)));
  const Ints n = hn::ShiftRight<23>(hn::Sub(bits, ints(two_thirds_bits)));
  const Floats f = hn::Sub(hn::BitCast(f32, hn::Sub(bits, hn::ShiftLeft<23>(n))), floats(1));
  Floats sum = floats(0);
  for (const float coefficient : log_polynomial) sum = fma(sum, f, floats(coefficient));
  const Floats whole = hn::Sub(hn::ConvertTo(f32, n), hn::IfThenElseZero(is_subnormal, floats(23)));
  return as_logarithm(x, hn::Eq(x, floats(0)),
                      fma(whole, floats(ln_2), fma(f, hn::Mul(f, sum), f)));
}

template <Floats (*Function)(Floats)>
void apply_to(const float* x, float* y, std::size_t count) {
  for (std::size_t i = 0; i < count; i += lanes)
    hn::StoreU(Function(hn::LoadU(f32, x + i)), f32, y + i);
}

inline void apply(Special function, const float* x, float* y, std::size_t count) {
  constexpr std::array functions{apply_to<ex2>,      apply_to<lg2>,        apply_to<rcp>,
                                 apply_to<rsq>,      apply_to<cuda_exp2f>, apply_to<cuda_expf>,
                                 apply_to<cuda_logf>};
  functions.at(static_cast<std::size_t>(function))(x, y, count);
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::sfu
HWY_AFTER_NAMESPACE();
#endif
