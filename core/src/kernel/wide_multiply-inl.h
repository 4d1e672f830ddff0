// The wide micro-kernel: exact block steps in doubles, for any unit and format.
//
// A product has at most 22 bits and a block's sum at most 50, and a double's range holds both.
// There are two loops. With u = 2^(E-F):
//
// The *general* one adds trunc(a * b / u). Nothing in it rounds, so it works in any rounding mode,
// and NaN and Inf take their course as they do in a tensor core.
//
// The *quick* one is the method of multiply-inl.h: under rounding toward zero, one multiply-add
// into a magic number adds floor(p / u) * u, A is nudged so that every negative product loses
// bits, and those are counted from sign masks. It takes ordinary data only, so that it need not
// look for overflow or for subnormal results.
#if defined(MMAEMU_WIDE_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_WIDE_MULTIPLY_INL_H
#undef MMAEMU_WIDE_MULTIPLY_INL_H
#else
#define MMAEMU_WIDE_MULTIPLY_INL_H
#endif

#include "kernel/wide_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::wide {

/// Below AVX-512, x86 has 16 registers.
constexpr int group_rows = !has_quick_loop ? 1 : HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr std::int64_t exponent_field = std::int64_t{0x7FF} << 52;

HWY_INLINE Shorts empty_survey(const Unit& unit) {
  return hn::Set(i16, static_cast<std::int16_t>(unit.floor * exponent_step + a_bias));
}

HWY_INLINE Shorts survey(Shorts largest, const PackedRow& a, const PackedPanel& b, int first,
                         int count) {
  const std::int32_t* a_exponents = a.exponents + first;
  const std::int16_t* b_exponents = b.exponents[first];
#pragma GCC unroll 4
  for (int k = 0; k < count; ++k, b_exponents += panel_width) {
    largest = hn::Max(largest, hn::Add(spread(a_exponents[k]), hn::Load(i16, b_exponents)));
  }
  return largest;
}

HWY_INLINE Doubles power_of(Longs bits) {
  return hn::BitCast(f64, hn::And(bits, hn::Set(i64, exponent_field)));
}

/// 2^shift / x, for powers of two.
HWY_INLINE Doubles divide_power(int shift, Doubles x) {
  return hn::BitCast(
      f64, hn::Sub(hn::Set(i64, std::int64_t{2 * 1023 + shift} << 52), hn::BitCast(i64, x)));
}

/// The leading bit as an accumulator counts it. That of NaN or Inf is merely large.
template <bool IsFp16>
HWY_INLINE Doubles leading_power(Doubles x) {
  return hn::Min(hn::Max(power_of(hn::BitCast(i64, x)), hn::Set(f64, IsFp16 ? 0x1p-14 : 0x1p-126)),
                 hn::Set(f64, 0x1p600));
}

/// What an accumulator keeps of a block's sum: fp32 cuts it, and fp16 rounds it.
template <bool IsFp16>
HWY_INLINE Doubles stored(Doubles sum, int result_bits) {
  const Doubles scale = divide_power(IsFp16 ? 10 : result_bits, leading_power<IsFp16>(sum));
  const Doubles places = hn::Mul(sum, scale);
  const Doubles kept =
      hn::Mul(IsFp16 ? hn::Round(places) : hn::Trunc(places), divide_power(0, scale));
  const Doubles infinity = hn::CopySign(hn::Inf(f64), kept);
  return hn::IfThenElse(hn::Ge(hn::Abs(kept), hn::Set(f64, IsFp16 ? 0x1p16 : 0x1p128)), infinity,
                        hn::Add(kept, hn::Zero(f64)));
}

HWY_INLINE Doubles a_value(const double* packed) {
  const Doubles value = hn::Set(f64, *packed);
  return nudge == 0 ? value : hn::AndNot(hn::BitCast(f64, hn::Set(i64, nudge)), value);
}

/// Adds each product, cut to a multiple of 1 / scale, in that unit.
HWY_INLINE void add_products(const PackedRow& a, const PackedPanel& b, int first, int count,
                             const Doubles (&scales)[4], Doubles (&sums)[4]) {
  const double* b_values = b.values[first];
  for (int k = first; k < first + count; ++k, b_values += panel_width) {
    if (static_cast<std::int16_t>(a.exponents[k]) == dropped_exponent) continue;
    const Doubles x = a_value(a.values + k);
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const Doubles product = hn::Mul(x, hn::Load(f64, b_values + v * lanes));
      sums[v] = hn::Add(sums[v], hn::Trunc(hn::Mul(product, scales[v])));
    }
  }
}

/// The same for exact sums of 16 products. Two chains for each hide the additions' latency.
HWY_INLINE void add_groups(const PackedRow& a, const PackedPanel& b, int first, int count,
                           const Doubles (&scales)[4], Doubles (&sums)[4]) {
  for (int group = first; group < first + count; group += 16) {
    const double* a_values = opaque(a.values + group);
    const double* b_values = opaque(b.values[group]);
    Doubles halves[2][4];
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) {
      const Doubles x = a_value(a_values + k);
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) {
        const Doubles y = hn::Load(f64, b_values + k * panel_width + v * lanes);
        halves[k % 2][v] = k < 2 ? hn::Mul(x, y) : hn::MulAdd(x, y, halves[k % 2][v]);
        keep_in_order(halves[k % 2][v]);
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      sums[v] =
          hn::Add(sums[v], hn::Trunc(hn::Mul(hn::Add(halves[0][v], halves[1][v]), scales[v])));
    }
  }
}

template <bool IsFp16>
HWY_INLINE void general_step(const Unit& unit, const PackedRow& a, const PackedPanel& b, int first,
                             Doubles (&c)[4]) {
  const int count = step_size(unit);
  const Shorts largest = survey(empty_survey(unit), a, b, first, count);
  Longs surveyed[4];
  widen(largest, largest, surveyed);
  Doubles scales[4];
  Doubles sums[4];
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    const Doubles c_power =
        hn::IfThenZeroElse(hn::Eq(c[v], hn::Zero(f64)), leading_power<IsFp16>(c[v]));
    scales[v] = divide_power(unit.term_bits, hn::Max(c_power, power_of(surveyed[v])));
    sums[v] = hn::Trunc(hn::Mul(c[v], scales[v]));
  }
  if (unit.group == 1) {
    add_products(a, b, first, count, scales, sums);
  } else {
    add_groups(a, b, first, count, scales, sums);
  }
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v)
    c[v] = stored<IsFp16>(hn::Mul(sums[v], divide_power(0, scales[v])), unit.result_bits);
}

HWY_INLINE void load_row(const float* accumulators, Doubles (&to)[4]) {
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v)
    to[v] = hn::PromoteTo(f64, hn::Load(half_f32, accumulators + v * lanes));
}

/// Exact, as is the widening.
HWY_INLINE void store_row(const Doubles (&from)[4], float* accumulators) {
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v)
    hn::Store(hn::DemoteTo(half_f32, from[v]), half_f32, accumulators + v * lanes);
}

/// A late c needs rounding to nearest.
template <bool IsFp16>
HWY_NOINLINE void general_row(const Unit unit, const PackedRow& a, const PackedPanel& b, int depth,
                              float* accumulators) {
  Doubles c[4];
  load_row(accumulators, c);
  for (int first = 0; first < depth; first += step_size(unit)) {
    if (unit.late_c && first % unit.block == 0) c[0] = c[1] = c[2] = c[3] = hn::Zero(f64);
    general_step<IsFp16>(unit, a, b, first, c);
    if (!unit.late_c || (first + step_size(unit)) % unit.block != 0) continue;
    alignas(64) float results[panel_width];
    store_row(c, results);
    for (int i = 0; i < panel_width; ++i) accumulators[i] += results[i];
    if constexpr (IsFp16) {
      // Rounding first to a float is harmless: it has over twice fp16's precision.
      load_row(accumulators, c);
      for (Doubles& sum : c) sum = stored<true>(sum, 0);
      store_row(c, accumulators);
    }
  }
  if (!unit.late_c) store_row(c, accumulators);
}

/// Whether each accumulator is +0, or finite and far from the subnormals.
HWY_INLINE bool are_ordinary(const float* accumulators, int count) {
  auto unusual = hn::FirstN(i32, 0);
  for (int i = 0; i < count; i += 2 * lanes) {
    const Ints bits = hn::BitCast(i32, hn::Load(f32, accumulators + i));
    const Ints field = hn::And(bits, hn::Set(i32, 0x7F800000));
    const auto is_tiny =
        hn::AndNot(hn::Eq(bits, hn::Zero(i32)), hn::Lt(field, hn::Set(i32, (127 - 100) << 23)));
    unusual = hn::Or(unusual, hn::Or(is_tiny, hn::Eq(field, hn::Set(i32, 0x7F800000))));
  }
  return hn::AllFalse(i32, unusual);
}

/// `among` picks products of each mask, whose first has the top bit.
HWY_INLINE Shorts count_negatives(const PackedRow& a, const PackedPanel& b, int first_mask,
                                  int masks, std::uint32_t among = 0xFFFF) {
  Words count = hn::Zero(u16);
  for (int mask = first_mask; mask < first_mask + masks; ++mask) {
    const Shorts differing = hn::Xor(spread(a.negatives[mask]), hn::Load(i16, b.negatives[mask]));
    const Shorts non_zeros =
        hn::And(spread(a.non_zeros[mask] & static_cast<std::int32_t>(among * 0x10001)),
                hn::Load(i16, b.non_zeros[mask]));
    count = hn::Add(count, hn::PopulationCount(hn::BitCast(u16, hn::And(differing, non_zeros))));
  }
  return hn::BitCast(i16, count);
}

/// Makes each sum magic + cut(c) + the correction, and stores the magic. The top of a lane is the
/// products' exponent and its bottom is the count; what lies between merely moves the magic.
HWY_INLINE void open_row(std::int64_t to_magic, Shorts negatives, Shorts largest,
                         Doubles (&sums)[4], double* magic) {
  Longs surveyed[4];
  widen(negatives, largest, surveyed);
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    const Longs c = hn::BitCast(i64, sums[v]);
    const Shorts larger = hn::Max(hn::BitCast(i16, hn::And(c, hn::Set(i64, exponent_field))),
                                  hn::BitCast(i16, surveyed[v]));
    const Longs corrected = hn::Add(hn::BitCast(i64, larger), hn::Set(i64, to_magic));
    hn::Store(hn::BitCast(f64, hn::And(corrected, hn::Set(i64, ~0xFF))), f64, magic + v * lanes);
    // c is nudged and counted as a product is.
    const Doubles floored =
        hn::MulAdd(sums[v], hn::Set(f64, 1 + 0x1p-40), hn::BitCast(f64, corrected));
    sums[v] = hn::BitCast(
        f64, hn::Add(hn::BitCast(u64, floored), hn::ShiftRight<63>(hn::BitCast(u64, c))));
    keep_in_order(sums[v]);
  }
}

/// Adds the block at `first` to each row, and surveys the one at `next` meanwhile.
template <int Rows>
HWY_INLINE void add_block(const PackedRow* a, const PackedPanel& b, int first, int next, int block,
                          Shorts (&largest)[Rows], Doubles (&sums)[Rows][4]) {
  const auto* a_values = reinterpret_cast<const std::byte*>(a->values + first);
  const auto* a_exponents = reinterpret_cast<const std::byte*>(a->exponents + next);
  const double* b_values = b.values[first];
  const std::int16_t* b_exponents = b.exponents[next];
  for (int left = block; left > 0; left -= 4) {
#pragma GCC unroll 4
    for (int k = 0; k < 4; ++k) {
      Doubles x[Rows];
#pragma GCC unroll 4
      for (int row = 0; row < Rows; ++row)
        x[row] = hn::Set(f64, load<double>(a_values + row * sizeof(PackedRow), k));
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) {
        Doubles y = hn::Load(f64, b_values + k * panel_width + v * lanes);
        keep_in_order(y);
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) {
          sums[row][v] = hn::MulAdd(x[row], y, sums[row][v]);
          keep_in_order(sums[row][v]);
        }
      }
      Shorts exponents = hn::Load(i16, b_exponents + k * panel_width);
      keep_in_order(exponents);
#pragma GCC unroll 4
      for (int row = 0; row < Rows; ++row) {
        largest[row] =
            hn::Max(largest[row],
                    hn::Add(spread(load<std::int32_t>(a_exponents + row * sizeof(PackedRow), k)),
                            exponents));
        keep_in_order(largest[row]);
      }
    }
    a_values = opaque(a_values + 4 * sizeof(double));
    a_exponents = opaque(a_exponents + 4 * sizeof(std::int32_t));
    b_values = opaque(b_values + 4 * panel_width);
    b_exponents = opaque(b_exponents + 4 * panel_width);
  }
}

/// Needs RoundTowardZero.
template <int Rows>
HWY_NOINLINE void quick_rows(const Unit unit, const PackedRow* a, const PackedPanel& b, int depth,
                             float* accumulators) {
  // A sum stays below 2^48 places, and the survey adds less than 3 * 2^48 to the fraction.
  const std::int64_t to_magic = (std::int64_t{52 - unit.term_bits} << 52) + (std::int64_t{1} << 51);
  const std::int64_t result_mask = -(std::int64_t{1} << (52 - unit.result_bits));
  const int masks = (unit.block + mask_depth - 1) / mask_depth;
  Doubles sums[Rows][4];
  Shorts largest[Rows];
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    load_row(accumulators + row * panel_width, sums[row]);
    largest[row] = survey(empty_survey(unit), a[row], b, 0, unit.block);
  }
  alignas(64) double storage[Rows][panel_width];
  for (int first = 0, mask = 0; first < depth; first += unit.block, mask += masks) {
    auto* magic = opaque(storage);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      open_row(to_magic, count_negatives(a[row], b, mask, masks), largest[row], sums[row],
               magic[row]);
      largest[row] = empty_survey(unit);
    }
    add_block(a, b, first, first + unit.block < depth ? first + unit.block : 0, unit.block, largest,
              sums);
    magic = opaque(storage);
#pragma GCC unroll 16
    for (int i = 0; i < 4 * Rows; ++i) {
      // The subtraction is exact, and gives +0 for a zero sum.
      const Doubles sum = hn::Sub(sums[i / 4][i % 4], hn::Load(f64, magic[i / 4] + i % 4 * lanes));
      sums[i / 4][i % 4] = hn::And(sum, hn::BitCast(f64, hn::Set(i64, result_mask)));
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) store_row(sums[row], accumulators + row * panel_width);
}

HWY_NOINLINE inline void multiply(const Unit& unit, const std::byte* packed_a,
                                  const std::byte* packed_b, const Piece& piece, bool restart,
                                  float* accumulators) {
  const int rows = piece.rows;
  const bool is_fp16 = piece.gemm.plan->schedule().accumulator == Format::fp16;
  const auto* a = reinterpret_cast<const PackedRow*>(packed_a);
  const auto& b = *reinterpret_cast<const PackedPanel*>(packed_b);
  const int depth = piece.slab.padded_size(unit.block);
  if (restart) std::fill_n(accumulators, rows * panel_width, 0.0F);
  for (int row = 0; row < rows;) {
    float* sums = accumulators + row * panel_width;
    if constexpr (has_quick_loop) {
      const auto is_quick = [&](int count) HWY_ATTR {
        return suits_quick_loop(unit) && !is_fp16 && b.is_ordinary && row + count <= rows &&
               std::all_of(a + row, a + row + count,
                           [](const PackedRow& each) { return each.is_ordinary; }) &&
               are_ordinary(sums, count * panel_width);
      };
      if (const bool whole = is_quick(group_rows); whole || is_quick(1)) {
        // NOLINTNEXTLINE(misc-redundant-expression): they are the same only where a group is a row
        (whole ? quick_rows<group_rows> : quick_rows<1>)(unit, a + row, b, depth, sums);
        row += whole ? group_rows : 1;
        continue;
      }
    }
    (is_fp16 ? general_row<true> : general_row<false>)(unit, a[row++], b, depth, sums);
  }
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::wide
HWY_AFTER_NAMESPACE();
#endif
