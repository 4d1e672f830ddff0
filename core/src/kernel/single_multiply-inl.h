// The single kernel: block steps with terms of up to 25 bits, in floats and 32-bit integers.
//
// With u = 2^(E-F), a product has at most 22 bits and 1/u is a power of two, so a * b / u is an
// exact float. Converting it to an integer cuts it as the tensor core does, and integers add
// exactly. Under rounding toward zero, converting their sum back is the cut to fp32.
//
// E comes from a survey of the products' exponents, in bytes. What is not ordinary goes to the wide
// kernel, a slab of a row at a time.
#if defined(MMAEMU_SINGLE_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_SINGLE_MULTIPLY_INL_H
#undef MMAEMU_SINGLE_MULTIPLY_INL_H
#else
#define MMAEMU_SINGLE_MULTIPLY_INL_H
#endif

#include <span>
#include <utility>
#include <vector>

#include "kernel/single_pack-inl.h"
#include "kernel/wide_multiply-inl.h"
#include "kernel/wide_pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::single {

/// A row's steps depend on each other, so those of a few rows take turns.
constexpr int group_rows = 4;
/// The block of the FP4 units, which have four groups.
constexpr int grouped_block = 64;

/// A's elements for one row of outputs, from some k on.
struct SharedRow {
  const std::byte* at;  ///< hidden from the optimiser, so that each address is this plus a constant

  HWY_INLINE SharedRow(const PackedRow& row, int first)
      : at(opaque(reinterpret_cast<const std::byte*>(&row) + first * sizeof(float))) {}

  [[nodiscard]] HWY_INLINE Floats value(int k, int /*v*/) const {
    return hn::Set(f32, load<float>(at + offsetof(PackedRow, values), k));
  }
  [[nodiscard]] HWY_INLINE Exponents exponent(int k) const {
    return hn::BitCast(i8,
                       hn::Set(i32, load<std::int32_t>(at + offsetof(PackedRow, exponents), k)));
  }
};

/// An element for each output.
struct OwnLines {
  const float* values;
  const std::int8_t* exponents;

  HWY_INLINE OwnLines(const PackedPanel& panel, int first)
      : values(opaque(panel.values[first])), exponents(opaque(panel.exponents[first])) {}

  [[nodiscard]] HWY_INLINE Floats value(int k, int v) const {
    return hn::Load(f32, values + k * panel_width + v * lanes);
  }
  [[nodiscard]] HWY_INLINE Exponents exponent(int k) const {
    return hn::Load(i8, exponents + k * panel_width);
  }
};

/// The sum of two elements' bytes is two less than their product's exponent. No ordinary term loses
/// a bit at the least E, which keeps 1/u a float.
HWY_INLINE Exponents empty_survey(const Unit& unit) {
  return hn::Set(i8, static_cast<std::int8_t>(std::max(unit.term_bits, 25) - 126 - 2));
}

template <class A>
HWY_INLINE Exponents survey(Exponents largest, const A& a, const OwnLines& b, int k) {
  largest = hn::Max(largest, hn::SaturatedAdd(a.exponent(k), b.exponent(k)));
  keep_in_order(largest);
  return largest;
}

template <int Block, class A>
HWY_INLINE Exponents survey_block(const Unit& unit, const A& a, const OwnLines& b) {
  Exponents even = empty_survey(unit);
  Exponents odd = even;
#pragma GCC unroll 8
  for (int k = 0; k < Block; k += 2) {
    even = survey(even, a, b, k);
    odd = survey(odd, a, b, k + 1);
  }
  return hn::Max(even, odd);
}

/// 2^shift / x, for powers of two.
HWY_INLINE Floats divide_power(int shift, Ints x) {
  return hn::BitCast(f32,
                     hn::Sub(hn::Set(i32, static_cast<std::int32_t>((2 * 127U + shift) << 23)), x));
}

/// Gives 1/u for each output.
HWY_INLINE void find_scales(const Unit& unit, Exponents surveyed, const float* c,
                            Floats (&scales)[4]) {
  const Bytes fields = hn::Add(hn::BitCast(u8, surveyed), hn::Set(u8, 2 + 127));
  const Words first = hn::BitCast(u16, hn::InterleaveLower(u8, hn::Zero(u8), fields));
  const Words second = hn::BitCast(u16, hn::InterleaveUpper(u8, hn::Zero(u8), fields));
  widen_words(u8, hn::ShiftRight<1>(first), hn::ShiftRight<1>(second), scales);
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    const Ints of_c =
        hn::And(hn::BitCast(i32, hn::Load(f32, c + v * lanes)), hn::Set(i32, 0x7F800000));
    scales[v] = divide_power(unit.term_bits, hn::Max(of_c, hn::BitCast(i32, scales[v])));
  }
}

/// Before 1.2, Highway has only a conversion that saturates, which takes four instructions.
HWY_INLINE Ints cut(Floats term, Floats scale) {
  using Raw [[gnu::vector_size(panel_width)]] = std::int32_t;
  return Ints{reinterpret_cast<decltype(Ints::raw)>(
      __builtin_convertvector(hn::Mul(term, scale).raw, Raw))};
}

/// Up to 16 products, whose sum fits 32 bits. Each also surveys one of the next step.
template <int Count, class A>
HWY_INLINE void sum_products(const A& a, const A& next_a, const OwnLines& b, const OwnLines& next_b,
                             int first, const Floats (&scales)[4], Ints (&sums)[4], Exponents& next,
                             Upcoming& upcoming) {
#pragma GCC unroll 16
  for (int k = 0; k < Count; ++k) {
    const Floats shared = a.value(first + k, 0);
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const Floats x = std::is_same_v<A, SharedRow> ? shared : a.value(first + k, v);
      const Ints term = cut(hn::Mul(x, b.value(first + k, v)), scales[v]);
      sums[v] = k == 0 ? term : hn::Add(sums[v], term);
      keep_in_order(sums[v]);
    }
    next = survey(next, next_a, next_b, first + k);
    if (k % 2 == 0) upcoming.fetch(k / 2);
  }
}

/// The sum of some vectors, cut to a float only at the end.
template <class Vector, int Count>
HWY_INLINE Floats sum_in_doubles(const Vector (&terms)[Count]) {
  const hn::Half<hn::DFromV<Vector>> half;
  wide::Doubles low = hn::PromoteTo(wide::f64, hn::LowerHalf(half, terms[0]));
  wide::Doubles high = hn::PromoteTo(wide::f64, hn::UpperHalf(half, terms[0]));
#pragma GCC unroll 4
  for (int i = 1; i < Count; ++i) {
    low = hn::Add(low, hn::PromoteTo(wide::f64, hn::LowerHalf(half, terms[i])));
    high = hn::Add(high, hn::PromoteTo(wide::f64, hn::UpperHalf(half, terms[i])));
  }
  return hn::Combine(f32, hn::DemoteTo(wide::half_f32, high), hn::DemoteTo(wide::half_f32, low));
}

/// A block's sum in units of u, cut to a float.
template <int Block, class A>
HWY_INLINE void sum_block(const A& a, const A& next_a, const OwnLines& b, const OwnLines& next_b,
                          const float* c, const Floats (&scales)[4], Floats (&results)[4],
                          Exponents& next, Upcoming& upcoming) {
  Ints sums[4];
  Ints rest[4];
  sum_products<std::min(Block, 16)>(a, next_a, b, next_b, 0, scales, sums, next, upcoming);
  if constexpr (Block == 32)
    sum_products<16>(a, next_a, b, next_b, 16, scales, rest, next, upcoming);
  const auto past_30_bits = [](Ints sum) HWY_ATTR { return hn::Add(sum, hn::Set(i32, 1 << 30)); };
  Ints signs = hn::Zero(i32);
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    // Formats of up to 8 bits leave room for c beside 16 products.
    const Ints of_c = cut(hn::Load(f32, c + v * lanes), scales[v]);
    rest[v] = Block == 32 ? hn::Add(rest[v], of_c) : of_c;
    signs = hn::Or(signs, past_30_bits(sums[v]));
    if constexpr (Block == 32) signs = hn::Or(signs, past_30_bits(rest[v]));
  }
  if (Block < 16 || hn::AllFalse(i32, hn::Lt(signs, hn::Zero(i32)))) [[likely]] {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) results[v] = hn::ConvertTo(f32, hn::Add(sums[v], rest[v]));
  } else {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) results[v] = sum_in_doubles({sums[v], rest[v]});
  }
}

/// The same for four groups. A group's sum has at most 20 bits, and so is an exact float.
template <class A>
HWY_INLINE void sum_groups(const A& a, const A& next_a, const OwnLines& b, const OwnLines& next_b,
                           const float* c, const Floats (&scales)[4], Floats (&results)[4],
                           Exponents& next, Upcoming& upcoming) {
  Floats terms[4][5];
#pragma GCC unroll 1
  for (int pair = 0; pair < 2; ++pair) {
    // On NEON, `{}` would leave a vector undefined.
    const Floats zero = hn::Zero(f32);
    Floats sums[2][4]{{zero, zero, zero, zero}, {zero, zero, zero, zero}};
#pragma GCC unroll 32
    for (int i = 0; i < 2 * run_length; ++i) {
      const int k = (2 * pair + i % 2) * run_length + i / 2;
      const Floats shared = a.value(k, 0);
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) {
        const Floats x = std::is_same_v<A, SharedRow> ? shared : a.value(k, v);
        sums[i % 2][v] = hn::MulAdd(x, b.value(k, v), sums[i % 2][v]);
        keep_in_order(sums[i % 2][v]);
      }
      next = survey(next, next_a, next_b, k);
      if (i % 2 == 0) upcoming.fetch(i / 2);
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i)
      terms[i % 4][2 * pair + i / 4] = hn::Trunc(hn::Mul(sums[i / 4][i % 4], scales[i % 4]));
  }
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    terms[v][4] = hn::Trunc(hn::Mul(hn::Load(f32, c + v * lanes), scales[v]));
    results[v] = sum_in_doubles(terms[v]);
  }
}

/// One step of a row of accumulators, whose survey is given. Returns that of the next.
template <int Block, class A>
HWY_INLINE Exponents step(const Unit& unit, Exponents surveyed, const A& a, const A& next_a,
                          const OwnLines& b, const OwnLines& next_b, float* c, Upcoming& upcoming) {
  Floats scales[4];
  Floats sums[4];
  Exponents next = empty_survey(unit);
  find_scales(unit, surveyed, c, scales);
  if constexpr (Block == grouped_block) {
    sum_groups(a, next_a, b, next_b, opaque(c), scales, sums, next, upcoming);
  } else {
    sum_block<Block>(a, next_a, b, next_b, opaque(c), scales, sums, next, upcoming);
  }
  const Floats result_mask = hn::BitCast(f32, hn::Set(i32, -(1 << (23 - unit.result_bits))));
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    const Floats sum = hn::Mul(sums[v], divide_power(0, hn::BitCast(i32, scales[v])));
    hn::Store(hn::And(sum, result_mask), f32, c + v * lanes);
  }
  return next;
}

template <int Block>
HWY_NOINLINE void multiply_rows(const Unit unit, const PackedRow* a, const PackedPanel& b, int rows,
                                int depth, Upcoming upcoming, float* accumulators) {
  Exponents surveyed = survey_block<Block>(unit, SharedRow{*a, 0}, OwnLines(b, 0));
  for (int first = 0; first < depth; first += Block) {
    for (int row = 0; row < rows; ++row) {
      // After the very last step there is none to survey, and the first is surveyed again.
      const bool is_last = row + 1 == rows;
      const int next = !is_last ? first : first + Block < depth ? first + Block : 0;
      surveyed = step<Block>(unit, surveyed, SharedRow{a[row], first},
                             SharedRow{a[is_last ? 0 : row + 1], next}, OwnLines(b, first),
                             OwnLines(b, next), accumulators + row * panel_width, upcoming);
    }
  }
}

template <int Block>
HWY_NOINLINE void multiply_lines(const Unit unit, const PackedPanel& a, const PackedPanel& b,
                                 int depth, float* accumulators) {
  Upcoming upcoming = b.upcoming;
  Exponents surveyed = survey_block<Block>(unit, OwnLines(a, 0), OwnLines(b, 0));
  for (int first = 0; first < depth; first += Block) {
    const int next = first + Block < depth ? first + Block : 0;
    surveyed = step<Block>(unit, surveyed, OwnLines(a, first), OwnLines(a, next),
                           OwnLines(b, first), OwnLines(b, next), accumulators, upcoming);
  }
}

/// Where a unit's block stands among 4, 8, 16, 32 and 64.
HWY_INLINE int block_index(const Unit& unit) {
  return std::countr_zero(static_cast<unsigned>(unit.block)) - 2;
}

/// Whether each of a row's accumulators is zero, or from 2^-101 to 2^100.
HWY_INLINE bool are_ordinary(const float* accumulators) {
  auto are_usual = hn::FirstN(f32, lanes);
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    const Floats size = hn::Abs(hn::Load(f32, accumulators + v * lanes));
    const auto is_not_tiny =
        hn::Or(hn::Eq(size, hn::Zero(f32)), hn::Ge(size, hn::Set(f32, 0x1p-101F)));
    are_usual = hn::And(are_usual, hn::And(is_not_tiny, hn::Le(size, hn::Set(f32, 0x1p100F))));
  }
  return hn::AllTrue(f32, are_usual);
}

/// Runs some rows of a piece on the wide kernel, whose panels are half as wide.
HWY_NOINLINE inline void multiply_unusual(const Unit& unit, const Piece& piece,
                                          std::span<const int> rows, float* accumulators) {
  wide::PackedRow a;
  wide::PackedPanel b;
  auto* a_bytes = reinterpret_cast<std::byte*>(&a);
  auto* b_bytes = reinterpret_cast<std::byte*>(&b);
  for (int first = 0; first < piece.panel.columns; first += wide::panel_width) {
    const Panel half{piece.panel.column + first,
                     std::min(wide::panel_width, piece.panel.columns - first)};
    wide::pack_b(piece.gemm, unit, half, piece.slab, 0, b_bytes);
    for (const int row : rows) {
      float* own = accumulators + row * panel_width;
      alignas(64) float sums[wide::panel_width];
      for (int i = 0; i < wide::panel_width; ++i) sums[i] = own[place_of(first + i)];
      wide::pack_a(piece.gemm, unit, piece.row + row, piece.slab, 0, a_bytes);
      wide::multiply(unit, a_bytes, b_bytes, {piece.gemm, piece.row + row, 1, half, piece.slab},
                     false, sums);
      for (int i = 0; i < half.columns; ++i) own[place_of(first + i)] = sums[i];
    }
  }
}

inline void multiply(const Unit& unit, const std::byte* packed_a, const std::byte* packed_b,
                     const Piece& piece, bool restart, float* accumulators) {
  constexpr std::array by_block{multiply_rows<4>, multiply_rows<8>, multiply_rows<16>,
                                multiply_rows<32>, multiply_rows<grouped_block>};
  const auto* a = reinterpret_cast<const PackedRow*>(packed_a);
  const auto& b = *reinterpret_cast<const PackedPanel*>(packed_b);
  if (restart) std::fill_n(accumulators, piece.rows * panel_width, 0.0F);
  // The first rows fetch the rest of the next slab.
  const Upcoming at_hand{reinterpret_cast<std::uintptr_t>(&b)};
  Upcoming upcoming = b.upcoming;
  std::vector<int> unusual;
  for (int row = 0; row < piece.rows;) {
    int end = row;
    while (end < std::min(row + group_rows, piece.rows) && b.is_ordinary && a[end].is_ordinary &&
           are_ordinary(accumulators + end * panel_width))
      ++end;
    if (end == row) {
      unusual.push_back(row++);
      continue;
    }
    by_block[block_index(unit)](unit, a + row, b, end - row, piece.slab.padded_size(unit.block),
                                std::exchange(upcoming, at_hand), accumulators + row * panel_width);
    row = end;
  }
  if (!unusual.empty()) multiply_unusual(unit, piece, unusual, accumulators);
}

inline bool dot(const Gemm& gemm, const Panel& rows, std::int64_t begin, std::int64_t end,
                float* sums) {
  constexpr std::array by_block{multiply_lines<4>, multiply_lines<8>, multiply_lines<16>,
                                multiply_lines<32>, multiply_lines<grouped_block>};
  const Unit& unit = gemm.plan->unit();
  alignas(64) float accumulators[panel_width]{};
  for (int i = 0; i < rows.columns; ++i) accumulators[place_of(i)] = sums[i];
  PackedPanel a;
  PackedPanel b;
  const std::int64_t depth = gemm.a.columns;
  for (std::int64_t k = begin; k < end; k += slab_depth) {
    Slab slab{{}, static_cast<int>(std::min<std::int64_t>(slab_depth, end - k)), k};
    for (int strip = 0; strip <= slab_strips; ++strip) slab.k[strip] = k + strip * strip_depth;
    for (const Side side : {Side::a, Side::b}) {
      const Matrix& operand = gemm.operand(side);
      const std::ptrdiff_t ahead =
          k + slab_depth < depth ? slab_depth * operand.column_stride
                                 : panel_width * operand.row_stride - k * operand.column_stride;
      pack_panel(gemm, side, unit, rows, slab, ahead, side == Side::a ? a : b);
    }
    if (!a.is_ordinary || !b.is_ordinary || !are_ordinary(accumulators)) return false;
    by_block[block_index(unit)](unit, a, b, slab.padded_size(unit.block), accumulators);
  }
  for (int i = 0; i < rows.columns; ++i) sums[i] = accumulators[place_of(i)];
  return true;
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::single
HWY_AFTER_NAMESPACE();
#endif
