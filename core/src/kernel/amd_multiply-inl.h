// The AMD kernel: the loops around the steps of amd_steps-inl.h, and NaN and Inf.
#if defined(MMAEMU_AMD_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_AMD_MULTIPLY_INL_H
#undef MMAEMU_AMD_MULTIPLY_INL_H
#else
#define MMAEMU_AMD_MULTIPLY_INL_H
#endif

#include "kernel/amd_steps-inl.h"
#include "numerics/amd_rules.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::amd {

/// A row's steps depend on each other, so those of a few rows take turns.
constexpr int group_rows = 4;

template <class Family>
HWY_NOINLINE void ordinary_rows(const wide::PackedRow* a, const wide::PackedPanel& b, int rows,
                                int depth, float* accumulators) {
  Row sums[group_rows];
  for (int row = 0; row < rows; ++row) wide::load_row(accumulators + row * panel_width, sums[row]);
  for (int first = 0; first < depth; first += Family::size) {
    for (int row = 0; row < rows; ++row) {
      // Otherwise GCC copies the block of B to the stack, as it is the same for each row.
      asm volatile("" ::: "memory");
      Family::template step<true>({a[row], b, first}, sums[row]);
    }
  }
  for (int row = 0; row < rows; ++row) wide::store_row(sums[row], accumulators + row * panel_width);
}

template <class Family>
HWY_NOINLINE void finite_step(const Block& block, Row& c) {
  Family::template step<false>(block, c);
}

/// What runs one family's blocks of one size.
struct Loops {
  UnitFamily family;
  int size;
  void (*ordinary_rows)(const wide::PackedRow*, const wide::PackedPanel&, int, int, float*);
  void (*finite_step)(const Block&, Row&);
};

template <class Family>
constexpr Loops loops_of(UnitFamily family) {
  return {family, Family::size, ordinary_rows<Family>, finite_step<Family>};
}

constexpr std::array all_loops{
    loops_of<Cdna1<2>>(UnitFamily::cdna1),         loops_of<Cdna1<4>>(UnitFamily::cdna1),
    loops_of<Cdna2<2>>(UnitFamily::cdna2),         loops_of<Cdna2<4>>(UnitFamily::cdna2),
    loops_of<Cdna3<4, 1>>(UnitFamily::cdna3),      loops_of<Cdna3<8, 1>>(UnitFamily::cdna3),
    loops_of<Cdna3<16, 2>>(UnitFamily::cdna3_fp8), loops_of<Rdna3>(UnitFamily::rdna3),
    loops_of<Rdna4<4>>(UnitFamily::rdna4),         loops_of<Rdna4<8>>(UnitFamily::rdna4_fp8)};

/// Gives one vector of a step's results their NaN and Inf, as IEEE 754 has them for the plain sum.
/// `nans` has the code that each would have as a NaN, as a number. This is nan_of() in vectors.
HWY_INLINE void mend_non_finite(const Loops& loops, const Block& block, int v, Doubles before,
                                Doubles& after, Doubles& nans) {
  const UnitFamily family = loops.family;
  Doubles products = hn::Zero(f64);
  Doubles magnitudes = hn::Zero(f64);
  for (int k = 0; k < loops.size; ++k) {
    const Doubles x = wide::a_value(block.a.values + block.first + k);
    const Doubles product = hn::Mul(x, block.y(k, v));
    products = hn::Add(products, is_cdna3(family) ? overflowed(product) : product);
    magnitudes = hn::Add(magnitudes, hn::Add(hn::Abs(x), hn::Abs(block.y(k, v))));
  }
  // All of cdna2's operations are IEEE 754's already.
  const Doubles sum = family == UnitFamily::cdna2 ? after : hn::Add(before, products);
  after = hn::IfThenElse(hn::IsFinite(sum), after, sum);
  if (!is_rdna(family)) return;
  const Doubles invalid = number(invalid_nan_of(family));
  const auto is_new = hn::Or(hn::IsNaN(products), hn::AndNot(hn::IsNaN(before), hn::IsNaN(sum)));
  nans = hn::IfThenElse(hn::IsNaN(magnitudes), number(operand_nan),
                        hn::IfThenElse(is_new, invalid, nans));
}

HWY_NOINLINE inline void general_row(const Loops& loops, const wide::PackedRow& a,
                                     const wide::PackedPanel& b, int depth, float* accumulators) {
  alignas(64) double nans[panel_width];
  for (int i = 0; i < panel_width; ++i)
    nans[i] = is_rdna(loops.family) ? bits_of(accumulators[i]) | quiet_bit : invalid_nan;
  Row c;
  wide::load_row(accumulators, c);
  for (int first = 0; first < depth; first += loops.size) {
    const Row before{c[0], c[1], c[2], c[3]};
    loops.finite_step({a, b, first}, c);
    for (int v = 0; v < 4; ++v) {
      Doubles codes = hn::Load(f64, nans + v * lanes);
      mend_non_finite(loops, {a, b, first}, v, before[v], c[v], codes);
      hn::Store(codes, f64, nans + v * lanes);
    }
  }
  wide::store_row(c, accumulators);
  for (int i = 0; i < panel_width; ++i) {
    if (is_nan(accumulators[i])) accumulators[i] = float_of(static_cast<unsigned>(nans[i]));
  }
}

/// Needs RoundTowardZero where there is such a mode.
HWY_NOINLINE inline void multiply(const Unit& unit, const std::byte* packed_a,
                                  const std::byte* packed_b, const Piece& piece, bool restart,
                                  float* accumulators) {
  const Loops& loops = *std::ranges::find_if(all_loops, [&](const Loops& each) {
    return each.family == unit.family && each.size == unit.block;
  });
  const auto* a = reinterpret_cast<const wide::PackedRow*>(packed_a);
  const auto& b = *reinterpret_cast<const wide::PackedPanel*>(packed_b);
  const int depth = piece.slab.padded_size(unit.block);
  if (restart) std::fill_n(accumulators, piece.rows * panel_width, 0.0F);
  for (int row = 0; row < piece.rows;) {
    int end = row;
    while (end < std::min(row + group_rows, piece.rows) && b.is_ordinary && a[end].is_ordinary &&
           wide::are_ordinary(accumulators + end * panel_width, panel_width))
      ++end;
    if (end == row) {
      general_row(loops, a[end++], b, depth, accumulators + row * panel_width);
    } else {
      loops.ordinary_rows(a + row, b, end - row, depth, accumulators + row * panel_width);
    }
    row = end;
  }
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::amd
HWY_AFTER_NAMESPACE();
#endif
