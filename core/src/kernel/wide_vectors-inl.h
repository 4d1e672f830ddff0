// Operands as they are packed for the wide kernel and AMD's, in any format. Each element gives
//   - a double, with its MX or NVFP4 scale; A's are nudged away from zero (see
//   wide_multiply-inl.h);
//   - 16 bits of exponent, such that A's plus B's is the top of the double 2^(product's exponent);
//   - a bit in each of two masks, for its sign and for not being zero.
#if defined(MMAEMU_WIDE_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_WIDE_VECTORS_INL_H
#undef MMAEMU_WIDE_VECTORS_INL_H
#else
#define MMAEMU_WIDE_VECTORS_INL_H
#endif

#include "kernel/vectors-inl.h"
#include "numerics/amd_rules.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::wide {

constexpr hn::ScalableTag<std::int64_t> i64;
constexpr hn::ScalableTag<std::uint64_t> u64;
constexpr hn::ScalableTag<double> f64;
constexpr hn::Rebind<float, decltype(f64)> half_f32;
using Shorts = hn::Vec<decltype(i16)>;
using Longs = hn::Vec<decltype(i64)>;
using Doubles = hn::Vec<decltype(f64)>;

constexpr int panel_width = static_cast<int>(hn::MaxLanes(i16));
constexpr int lanes = panel_width / 4;

/// Without a fused multiply-add there is no quick loop, and so no nudge and no masks.
constexpr bool has_quick_loop = has_rounding_modes && !(HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2);
/// 2^-40 of a double's leading bit.
constexpr std::int64_t nudge = has_quick_loop ? 1 << 12 : 0;

/// An exponent counts 16, and bit 0 is the element's sign. A's also have the bias of a double.
constexpr int exponent_step = 16;
constexpr int a_bias = 1023 * exponent_step;
/// With any other, these are below every floor.
constexpr std::int16_t zero_exponent = -16382;
constexpr std::int16_t dropped_exponent = -16384;

/// A mask serves up to 16 elements of one block. Blocks of the quick loop have at least 4.
constexpr int mask_depth = 16;
constexpr int most_masks = slab_depth / 4;

/// Data is *ordinary* if its products can be neither Inf nor near the ends of fp32's range.
constexpr int least_ordinary = -52;
constexpr int most_ordinary = 42;

struct alignas(64) PackedRow {
  double values[slab_depth];
  std::int32_t exponents[slab_depth];  ///< each twice, as are the masks
  std::int32_t negatives[most_masks];
  std::int32_t non_zeros[most_masks];
  bool is_ordinary;
};

/// Doubles are in the order of their columns. The others are in the order that widen() undoes.
struct alignas(64) PackedPanel {
  double values[slab_depth][panel_width];
  std::int16_t exponents[slab_depth][panel_width];
  std::int16_t negatives[most_masks][panel_width];
  std::int16_t non_zeros[most_masks][panel_width];
  bool is_ordinary;
};

/// Widening by interleaving gives vector v the v-th pair of each 16 bytes.
alignas(64) constexpr auto pair_order = [] {
  std::array<std::int32_t, panel_width / 2> order{};
  for (int pair = 0; pair < panel_width / 2; ++pair)
    order[pair] = pair % 4 * (lanes / 2) + pair / 4;
  return order;
}();

/// Each lane of the four results has its column's four words, from the lowest.
HWY_INLINE void widen(Shorts first, Shorts second, Shorts third, Shorts fourth, Longs (&to)[4]) {
  const auto join = [](Shorts low, Shorts high, Longs* pair) MMAEMU_INLINE_LAMBDA {
    pair[0] =
        hn::BitCast(i64, hn::InterleaveLower(i32, hn::BitCast(i32, low), hn::BitCast(i32, high)));
    pair[1] =
        hn::BitCast(i64, hn::InterleaveUpper(i32, hn::BitCast(i32, low), hn::BitCast(i32, high)));
  };
  join(hn::InterleaveLower(i16, first, second), hn::InterleaveLower(i16, third, fourth), to);
  join(hn::InterleaveUpper(i16, first, second), hn::InterleaveUpper(i16, third, fourth), to + 2);
}

HWY_INLINE void widen(Shorts low, Shorts high, Longs (&to)[4]) { widen(low, high, low, high, to); }

HWY_INLINE void widen_to_top(Shorts words, Longs (&to)[4]) {
  widen(hn::Zero(i16), hn::Zero(i16), hn::Zero(i16), words, to);
}

HWY_INLINE Shorts spread(std::int32_t twice) { return hn::BitCast(i16, hn::Set(i32, twice)); }

/// Only then are there masks and a nudge. Of AMD's units, only CDNA 3's cut whole blocks.
HWY_INLINE bool suits_quick_loop(const Unit& unit) {
  return has_quick_loop && (!unit.is_amd() || is_cdna3(unit.family)) && !unit.late_c &&
         unit.group == 1 && unit.block % 4 == 0 && unit.term_bits <= 38;
}

/// The products of one step, which is half of a block that runs as two.
HWY_INLINE int step_size(const Unit& unit) {
  return unit.two_fp16_steps ? unit.block / 2 : unit.block;
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::wide
HWY_AFTER_NAMESPACE();
#endif
