// Packing for the wide kernel and AMD's: codes are gathered, and decoded in vectors.
#if defined(MMAEMU_WIDE_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_WIDE_PACK_INL_H
#undef MMAEMU_WIDE_PACK_INL_H
#else
#define MMAEMU_WIDE_PACK_INL_H
#endif

#include "kernel/gather-inl.h"
#include "kernel/wide_gather.h"
#include "kernel/wide_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::wide {

constexpr hn::Rebind<std::int16_t, decltype(i32)> half_i16;

/// The block scales of a vector of elements.
struct alignas(64) Scales {
  double values[panel_width];
  std::int32_t exponents[panel_width]{};

  HWY_INLINE Scales() { std::fill_n(values, panel_width, 1.0); }
  HWY_INLINE void set(int lane, const BlockScale& scale) {
    values[lane] = scale.value;
    exponents[lane] = scale.exponent;
  }
};

/// Decodes codes of any format, and watches whether they are ordinary.
class Decoder {
 public:
  HWY_INLINE Decoder(const FormatInfo& format, const Unit& unit)
      : format_(format),
        // A group's exponent is that of its scales alone.
        least_(unit.group > 1        ? 0
               : unit.two_fp16_steps ? -14
                                     : format.min_exponent()),
        most_(unit.group > 1 ? 0 : 256),
        least_kept_(flushes_operands(unit.family, format.min_exponent()) ? 1 << format.fraction_bits
                                                                         : 0),
        lowest_(hn::Zero(i16)),
        highest_(hn::Zero(i16)) {}

  /// Stores panel_width values, and returns their exponents.
  HWY_INLINE Shorts operator()(const std::uint32_t* codes, const Scales& scales, double* values) {
    const auto low = decode_half(codes, scales, 0, values);
    return watched(hn::Combine(i16, decode_half(codes, scales, 2 * lanes, values), low));
  }

  /// The same in half the operations, for codes of up to 16 bits in the order that widen() undoes,
  /// and no scales. The values are right only if all were ordinary.
  HWY_INLINE Shorts operator()(Shorts codes, double* values) {
    const auto constant = [](auto value)
                              HWY_ATTR { return hn::Set(i16, static_cast<std::int16_t>(value)); };
    const int fraction_bits = format_.fraction_bits;
    Shorts magnitude = hn::And(codes, constant(format_.sign_bit() - 1));
    magnitude = hn::IfThenZeroElse(hn::Lt(magnitude, constant(least_kept_)), magnitude);
    const auto is_special = hn::Or(hn::Gt(magnitude, constant(format_.largest_code)),
                                   hn::Eq(codes, constant(format_.is_fnuz ? 0x80 : -1)));
    highest_ = hn::IfThenElse(is_special, constant(256 * exponent_step), highest_);
    const Shorts sign =
        hn::BroadcastSignBit(hn::ShiftLeftSame(codes, std::countl_zero(format_.sign_bit()) - 16));

    const Shorts above_least =
        hn::Max(hn::Sub(hn::ShiftRightSame(magnitude, fraction_bits), constant(1)), hn::Zero(i16));
    const Shorts exponent =
        hn::Add(hn::ShiftLeft<4>(above_least), constant(least_ * exponent_step));
    Longs significands[4];
    Longs last_places[4];
    // As the low bits of 2^52.
    widen(hn::Sub(magnitude, hn::ShiftLeftSame(above_least, fraction_bits)), hn::Zero(i16),
          hn::Zero(i16), constant(0x4330), significands);
    widen_to_top(hn::Or(hn::Add(exponent, constant(a_bias - fraction_bits * exponent_step)),
                        hn::ShiftLeft<15>(sign)),
                 last_places);
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      hn::Store(hn::Mul(hn::Sub(hn::BitCast(f64, significands[v]), hn::Set(f64, 0x1p52)),
                        hn::BitCast(f64, last_places[v])),
                f64, values + v * lanes);
    }
    return watched(hn::IfThenElse(hn::Eq(magnitude, hn::Zero(i16)), constant(zero_exponent),
                                  hn::Sub(exponent, sign)));
  }

  [[nodiscard]] HWY_INLINE bool all_were_ordinary() const {
    return hn::AllFalse(i16,
                        hn::Or(hn::Lt(lowest_, hn::Set(i16, least_ordinary * exponent_step)),
                               hn::Gt(highest_, hn::Set(i16, most_ordinary * exponent_step + 1))));
  }

 private:
  HWY_INLINE Shorts watched(Shorts exponents) {
    lowest_ = hn::Min(
        lowest_, hn::IfThenZeroElse(hn::Eq(exponents, hn::Set(i16, zero_exponent)), exponents));
    highest_ = hn::Max(highest_, exponents);
    return exponents;
  }

  HWY_INLINE hn::Vec<decltype(half_i16)> decode_half(const std::uint32_t* codes,
                                                     const Scales& scales, int first,
                                                     double* values) const {
    const auto constant = [](auto value)
                              HWY_ATTR { return hn::Set(i32, static_cast<std::int32_t>(value)); };
    const int ignored = format_.ignored_bits;
    const Ints code = hn::LoadU(i32, reinterpret_cast<const std::int32_t*>(codes) + first);
    Ints magnitude = hn::And(code, constant((format_.sign_bit() - 1) >> ignored << ignored));
    magnitude = hn::IfThenZeroElse(hn::Lt(magnitude, constant(least_kept_)), magnitude);
    // The NaN of an FNUZ format is then beyond its largest code, as others' are.
    if (format_.is_fnuz)
      magnitude = hn::IfThenElse(hn::Eq(code, constant(format_.nan_code)), code, magnitude);
    const Ints sign =
        hn::And(hn::ShiftLeftSame(code, std::countl_zero(format_.sign_bit())), constant(1U << 31));

    // Every value is a float. A subnormal one is that of the next binade, less its leading one.
    const Ints placed = hn::ShiftLeftSame(magnitude, 23 - format_.fraction_bits - ignored);
    const Ints least_normal = constant((128 - format_.bias()) << 23);
    const auto is_subnormal = hn::Lt(placed, constant(1 << 23));
    const Ints rebiased = hn::Add(
        placed, hn::IfThenElse(is_subnormal, least_normal, constant((127 - format_.bias()) << 23)));
    const Ints finite =
        hn::BitCast(i32, hn::Sub(hn::BitCast(f32, rebiased),
                                 hn::BitCast(f32, hn::IfThenElseZero(is_subnormal, least_normal))));
    const auto is_special = hn::Gt(magnitude, constant(format_.largest_code));
    const auto is_infinite = hn::Eq(
        magnitude, constant(format_.has_infinity ? format_.largest_code + (1U << ignored) : 0));
    const Ints bits = hn::IfThenElse(
        is_special, hn::IfThenElse(is_infinite, constant(0x7F800000), constant(0x7FC00000)),
        finite);
    const Floats value = hn::BitCast(f32, hn::Or(bits, sign));
    hn::Store(hn::Mul(hn::PromoteTo(f64, hn::LowerHalf(half_f32, value)),
                      hn::Load(f64, scales.values + first)),
              f64, values + first);
    hn::Store(hn::Mul(hn::PromoteTo(f64, hn::UpperHalf(half_f32, value)),
                      hn::Load(f64, scales.values + first + lanes)),
              f64, values + first + lanes);

    const Ints own = hn::Max(hn::Sub(hn::ShiftRight<23>(bits), constant(127)), constant(least_));
    const Ints exponent =
        hn::Add(hn::Min(hn::IfThenElse(is_special, constant(256), own), constant(most_)),
                hn::Load(i32, scales.exponents + first));
    const Ints packed = hn::Max(hn::Sub(hn::ShiftLeft<4>(exponent), hn::ShiftRight<31>(sign)),
                                constant(zero_exponent));
    return hn::DemoteTo(half_i16, hn::IfThenElse(hn::Eq(magnitude, hn::Zero(i32)),
                                                 constant(zero_exponent), packed));
  }

  FormatInfo format_;
  int least_;
  int most_;
  int least_kept_;  ///< smaller magnitudes are flushed
  Shorts lowest_;
  Shorts highest_;
};

/// Calls pack(mask, first, end) for each run of elements that share a mask.
template <class Pack>
HWY_INLINE void for_each_mask(const Unit& unit, int depth, Pack pack) {
  if (!suits_quick_loop(unit)) return;
  int mask = 0;
  for (int end = unit.block; end <= depth; end += unit.block) {
    for (int first = end - unit.block; first < end; first += mask_depth)
      pack(mask++, first, std::min(first + mask_depth, end));
  }
}

inline bool pack_a(const Gemm& gemm, const Unit& unit, std::int64_t row, const Slab& slab,
                   std::ptrdiff_t ahead, std::byte* bytes) {
  auto& packed = *reinterpret_cast<PackedRow*>(bytes);
  const int depth = slab.padded_size(unit.block);
  alignas(64) std::uint32_t codes[slab_depth];
  std::fill(codes + slab.size, codes + slab_depth, 0);
  const std::bitset<slab_depth> dropped = gather_line(gemm, Side::a, row, slab, ahead, codes, 1);
  if (unit.two_fp16_steps) order_as_two_steps(codes, depth, 1);

  Decoder decode(info(gemm.a.format), unit);
  Scales scales;
  const int scale_block = product_scale_block(gemm);
  alignas(64) std::int16_t exponents[slab_depth];
  for (int first = 0; first < depth; first += panel_width) {
    BlockScale scale{};
    for (int i = first; scale_block != 0 && i < first + panel_width; ++i) {
      if (i == first || ((slab.begin + i) & (scale_block - 1)) == 0)
        scale = block_scale_in(gemm, Side::a, row, slab, i);
      scales.set(i - first, scale);
    }
    hn::Store(decode(codes + first, scales, packed.values + first), i16, exponents + first);
  }
  packed.is_ordinary = decode.all_were_ordinary();

  const std::int64_t own_nudge = suits_quick_loop(unit) ? nudge : 0;
  const auto twice = [](int half) { return static_cast<std::int32_t>((half & 0xFFFF) * 0x10001U); };
  for (int i = 0; i < depth; ++i) {
    const bool is_zero = exponents[i] == zero_exponent;
    packed.exponents[i] = twice(is_zero ? zero_exponent : exponents[i] + a_bias);
    // Inf becomes a NaN, until the general loop takes the nudge off.
    packed.values[i] = std::bit_cast<double>(std::bit_cast<std::int64_t>(packed.values[i]) |
                                             (is_zero ? 0 : own_nudge));
  }
  for (int i = 0; gemm.extras.a_positions && i < depth; ++i) {
    if (dropped[i]) packed.exponents[i] = twice(dropped_exponent);
  }
  for_each_mask(unit, depth, [&](int mask, int first, int end) {
    int negatives = 0;
    int non_zeros = 0;
    for (int i = first; i < end; ++i) {
      negatives = 2 * negatives + (exponents[i] & 1);
      non_zeros = 2 * non_zeros + (exponents[i] != zero_exponent ? 1 : 0);
    }
    packed.negatives[mask] = twice(negatives);
    packed.non_zeros[mask] = twice(non_zeros);
  });
  return false;
}

HWY_INLINE Shorts in_pair_order(Shorts columns) {
  const auto order = hn::SetTableIndices(i32, pair_order.data());
  return hn::BitCast(i16, hn::TableLookupLanes(hn::BitCast(i32, columns), order));
}

/// Decodes any panel, whose codes it gathers one by one. Returns whether they are ordinary.
HWY_NOINLINE inline bool decode_panel(const Gemm& gemm, const Unit& unit, const Panel& panel,
                                      const Slab& slab, std::ptrdiff_t ahead, PackedPanel& packed) {
  const int depth = slab.padded_size(unit.block);
  alignas(64) std::uint32_t codes[slab_depth][panel_width];
  const int filled = panel.columns == panel_width ? slab.size : 0;
  std::memset(codes + filled, 0, (depth - filled) * sizeof codes[0]);
  for (int column = 0; column < panel.columns; ++column) {
    gather_line(gemm, Side::b, panel.column + column, slab, ahead, &codes[0][column], panel_width);
  }
  if (unit.two_fp16_steps) order_as_two_steps(codes[0], depth, panel_width);

  Decoder decode(info(gemm.b.format), unit);
  Scales scales;
  const int scale_block = product_scale_block(gemm);
  for (int i = 0; i < depth; ++i) {
    if (scale_block != 0 && (i == 0 || ((slab.begin + i) & (scale_block - 1)) == 0)) {
      for (int column = 0; column < panel.columns; ++column) {
        scales.set(column, block_scale_in(gemm, Side::b, panel.column + column, slab, i));
      }
    }
    hn::Store(in_pair_order(decode(codes[i], scales, packed.values[i])), i16, packed.exponents[i]);
  }
  return decode.all_were_ordinary();
}

/// The same for plain codes of up to 16 bits, which it transposes in vectors. With few rows of A,
/// this is most of the work. Unless they are ordinary, decode_panel() must follow.
template <class Code>
HWY_NOINLINE bool decode_plain_panel(const Matrix& b, const Unit& unit, const Panel& panel,
                                     const Slab& slab, std::ptrdiff_t ahead, PackedPanel& packed) {
  constexpr int side = 8;
  constexpr std::ptrdiff_t row_bytes = slab_depth * sizeof(Code);
  alignas(64) std::uint8_t rows[panel_width][row_bytes];
  for (int column = 0; column < panel.columns; ++column) {
    gather_row<Code>(b, panel.column + column, slab, slab_depth, rows[column]);
    prefetch_row<Code>(b, panel.column + column, slab, ahead);
  }
  std::memset(rows + panel.columns, 0, (panel_width - panel.columns) * row_bytes);

  Decoder decode(info(b.format), unit);
  const int depth = slab.padded_size(unit.block);
  for (int first = 0; first < depth; first += side) {
    Shorts square[side];
#pragma GCC unroll 8
    for (int i = 0; i < side; ++i) {
      Bytes bytes = load_blocks(u8, rows[i] + first * sizeof(Code) / 16 * 16, side * row_bytes);
      if constexpr (sizeof(Code) == 1) {
        bytes = first % 16 == 0 ? hn::InterleaveLower(u8, bytes, hn::Zero(u8))
                                : hn::InterleaveUpper(u8, bytes, hn::Zero(u8));
      }
      square[i] = hn::BitCast(i16, bytes);
    }
    transpose_blocks(i16, square);
    for (int i = 0; i < side; ++i) {
      hn::Store(decode(in_pair_order(square[i]), packed.values[first + i]), i16,
                packed.exponents[first + i]);
    }
  }
  return decode.all_were_ordinary();
}

inline bool pack_b(const Gemm& gemm, const Unit& unit, const Panel& panel, const Slab& slab,
                   std::ptrdiff_t ahead, std::byte* bytes) {
  auto& packed = *reinterpret_cast<PackedPanel*>(bytes);
  const int depth = slab.padded_size(unit.block);
  const int code_bytes = info(gemm.b.format).bytes;
  // WebAssembly does without it, to stay small.
  const bool is_plain = !HWY_ARCH_WASM && code_bytes <= 2 && !gemm.extras.b_tables &&
                        !unit.two_fp16_steps && product_scale_block(gemm) == 0;
  const auto decode_plain =
      code_bytes == 1 ? decode_plain_panel<std::uint8_t> : decode_plain_panel<std::uint16_t>;
  packed.is_ordinary = (is_plain && decode_plain(gemm.b, unit, panel, slab, ahead, packed)) ||
                       decode_panel(gemm, unit, panel, slab, ahead, packed);

  for_each_mask(unit, depth, [&](int mask, int first, int end) HWY_ATTR {
    Shorts negatives = hn::Zero(i16);
    Shorts non_zeros = hn::Zero(i16);
    for (int i = first; i < end; ++i) {
      const Shorts exponents = hn::Load(i16, packed.exponents[i]);
      negatives = hn::Or(hn::ShiftLeft<1>(negatives), hn::And(exponents, hn::Set(i16, 1)));
      non_zeros = hn::Sub(hn::ShiftLeft<1>(non_zeros),
                          hn::VecFromMask(i16, hn::Gt(exponents, hn::Set(i16, zero_exponent))));
    }
    hn::Store(negatives, i16, packed.negatives[mask]);
    hn::Store(non_zeros, i16, packed.non_zeros[mask]);
  });
  return false;
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::wide
HWY_AFTER_NAMESPACE();
#endif
