// Packing in vectors. It is cheap enough for B to be packed just in time, a panel into the L1
// cache, and it is most of the work when M or N is small.
#if defined(MMAEMU_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_PACK_INL_H
#undef MMAEMU_PACK_INL_H
#else
#define MMAEMU_PACK_INL_H
#endif

#include <cstring>

#include "kernel/code_table.h"
#include "kernel/vectors-inl.h"
#include "numerics/float_mode.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

/// A vector whose blocks of 16 bytes lie `stride` apart in memory.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::uint8_t* from, std::ptrdiff_t stride) {
  constexpr auto blocks = static_cast<std::ptrdiff_t>(hn::MaxLanes(Tag())) / 16;
  if constexpr (blocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + blocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Transposes 16 codes of each of a panel's gathered rows. Each block of the vectors holds a square
/// of 16 by 16, and four perfect shuffles transpose it.
HWY_INLINE void transpose_squares(const std::uint8_t* from, std::uint8_t* to) {
  Bytes rows[16];
  Bytes shuffled[16];
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) rows[i] = load_blocks(u8, from + i * slab_depth, 16 * slab_depth);
#pragma GCC unroll 4
  for (int pass = 0; pass < 4; ++pass) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(u8, rows[i], rows[i + 8]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(u8, rows[i], rows[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) hn::Store(rows[i], u8, to + i * panel_width);
}

/// Copies a slab of one row, padded with zeros to whole strips.
HWY_INLINE void gather_row(const Matrix& matrix, std::int64_t row, const Slab& slab,
                           std::ptrdiff_t ahead, std::uint8_t* to) {
  const auto* codes = static_cast<const std::uint8_t*>(matrix.data) + row * matrix.row_stride;
  const std::ptrdiff_t step = matrix.column_stride;
  if (step == 1 && slab.size == slab_depth) {
#pragma GCC unroll 4
    for (int strip = 0; strip < slab_strips; ++strip) {
      if (strip % 2 == 0) prefetch(codes, slab.k[strip] + ahead);
      std::memcpy(to + strip * strip_depth, codes + slab.k[strip], strip_depth);
    }
    return;
  }
  for (int strip = 0; strip < slab.strips(); ++strip, to += strip_depth) {
    std::memset(to, 0, strip_depth);
    const std::uint8_t* from = codes + slab.k[strip] * step;
    const int size = slab.run_from(strip * strip_depth);
    if (step == 1 && size == strip_depth) {
      std::memcpy(to, from, strip_depth);
    } else {
      for (int k = 0; k < size; ++k) to[k] = from[k * step];
    }
  }
}

/// Copies a slab of a panel of b [N, K], padded with zeros, so that each k is one vector.
HWY_INLINE void gather_panel(const Matrix& b, const Panel& panel, const Slab& slab,
                             std::ptrdiff_t ahead, std::uint8_t (&to)[slab_depth][panel_width]) {
  const int depth = slab.strips() * strip_depth;
  if (b.row_stride == 1 && panel.columns == panel_width) {
    for (int k = 0; k < slab.size; ++k) {
      const auto* from = static_cast<const std::uint8_t*>(b.data) + panel.column +
                         (slab.k[k / strip_depth] + k % strip_depth) * b.column_stride;
      prefetch(from, ahead);
      hn::Store(hn::LoadU(u8, from), u8, to[k]);
    }
    for (int k = slab.size; k < depth; ++k) hn::Store(hn::Zero(u8), u8, to[k]);
    return;
  }
  // Rows a power of two apart evict each other from the cache, so each is read once, whole.
  alignas(64) std::uint8_t rows[panel_width][slab_depth];
  for (int i = 0; i < panel.columns; ++i) gather_row(b, panel.column + i, slab, ahead, rows[i]);
  for (int i = panel.columns; i < panel_width; ++i) std::memset(rows[i], 0, slab_depth);
  for (int k = 0; k < depth; k += 16) transpose_squares(&rows[0][k], to[k]);
}

/// Decodes vectors of codes as CodeTable describes, and watches for NaN and Inf.
template <class Tag, int FractionBits>
class Decoder {
 public:
  using Vector = hn::Vec<Tag>;

  struct Decoded {
    Vector sign;      ///< in bit 7
    Vector exponent;  ///< biased by 64
    Vector high;      ///< the float's upper two bytes
    Vector low;
  };

  HWY_INLINE explicit Decoder(const CodeTable& table)
      : high_fixes_(hn::LoadDup128(tag, table.high_fixes.data())),
        low_fixes_(hn::LoadDup128(tag, table.low_fixes.data())),
        exponent_fixes_(hn::LoadDup128(tag, table.exponent_fixes.data())),
        largest_(hn::Zero(tag)),
        largest_code_(table.largest_code) {}

  HWY_INLINE Decoded operator()(Vector code) {
    const Vector magnitude = hn::And(code, hn::Set(tag, 0x7F));
    const Vector sign = hn::Xor(code, magnitude);
    const Vector entry = hn::Min(magnitude, hn::Set(tag, 15));
    largest_ = hn::Max(largest_, magnitude);
    const Vector high = hn::Add(hn::ShiftRight<FractionBits + 1>(magnitude), sign);
    return {sign,
            hn::Add(hn::ShiftRight<FractionBits>(magnitude),
                    hn::TableLookupBytes(exponent_fixes_, entry)),
            hn::Add(high, hn::TableLookupBytes(high_fixes_, entry)),
            hn::Add(hn::ShiftLeft<7 - FractionBits>(magnitude),
                    hn::TableLookupBytes(low_fixes_, entry))};
  }

  [[nodiscard]] HWY_INLINE bool saw_non_finite() const {
    return !hn::AllFalse(tag, hn::Gt(largest_, hn::Set(tag, largest_code_)));
  }

 private:
  static constexpr Tag tag{};
  Vector high_fixes_;
  Vector low_fixes_;
  Vector exponent_fixes_;
  Vector largest_;
  std::uint8_t largest_code_;
};

/// Stores four vectors of 32-bit elements, whose bytes come from these four, the lowest first.
template <class Tag, class Element, class Vector = hn::Vec<Tag>>
HWY_INLINE void store_widened(Tag tag, Vector byte0, Vector byte1, Vector byte2, Vector byte3,
                              Element* to) {
  const hn::Repartition<std::uint16_t, Tag> words;
  const hn::Repartition<Element, Tag> out;
  const auto low0 = hn::BitCast(words, hn::InterleaveLower(tag, byte0, byte1));
  const auto low1 = hn::BitCast(words, hn::InterleaveUpper(tag, byte0, byte1));
  const auto high0 = hn::BitCast(words, hn::InterleaveLower(tag, byte2, byte3));
  const auto high1 = hn::BitCast(words, hn::InterleaveUpper(tag, byte2, byte3));
  const std::size_t step = hn::Lanes(out);
  hn::Store(hn::BitCast(out, hn::InterleaveLower(words, low0, high0)), out, to);
  hn::Store(hn::BitCast(out, hn::InterleaveUpper(words, low0, high0)), out, to + step);
  hn::Store(hn::BitCast(out, hn::InterleaveLower(words, low1, high1)), out, to + 2 * step);
  hn::Store(hn::BitCast(out, hn::InterleaveUpper(words, low1, high1)), out, to + 3 * step);
}

template <int FractionBits>
HWY_INLINE bool pack_row(const Matrix& a, std::int64_t row, const Slab& slab, std::ptrdiff_t ahead,
                         PackedRow& packed) {
  // 2^-16 of a value's leading bit. With it a product has at most 21 bits, and so stays exact.
  constexpr std::uint8_t nudge = has_rounding_modes ? 0x80 : 0;
  // Within 16 bytes, widening keeps the order.
  const hn::Full128<std::uint8_t> tag;
  Decoder<hn::Full128<std::uint8_t>, FractionBits> decode(code_table(a.format));

  alignas(64) std::uint8_t codes[slab_depth];
  gather_row(a, row, slab, ahead, codes);
  for (int k = 0; k < slab.strips() * strip_depth; k += 16) {
    const auto [sign, exponent, high, low] = decode(hn::Load(tag, codes + k));
    store_widened(tag, hn::Set(tag, nudge), hn::Zero(tag), low, high, &packed.values[k]);
    const auto byte = hn::SaturatedSub(exponent, hn::Set(tag, 1));  // 63 + 64 is fp32's bias
    store_widened(tag, byte, byte, byte, byte, &packed.exponents[k]);
    if (!has_rounding_modes) continue;
    std::uint8_t bits[8];
    hn::StoreMaskBits(tag, hn::Eq(sign, hn::Set(tag, 0x80)), bits);
    for (int i = 0; i < 4; ++i)
      packed.signs[k / 4 + i] = (bits[i / 2] << (i % 2 == 0 ? 4 : 0)) & 0xF0;
  }
  return decode.saw_non_finite();
}

template <int FractionBits>
HWY_INLINE bool pack_panel(const Matrix& b, const Panel& panel, const Slab& slab,
                           std::ptrdiff_t ahead, PackedPanel& packed) {
  Decoder<hn::ScalableTag<std::uint8_t>, FractionBits> decode(code_table(b.format));
  alignas(64) std::uint8_t codes[slab_depth][panel_width];
  gather_panel(b, panel, slab, ahead, codes);
  const int depth = slab.strips() * strip_depth;
  for (int k = 0; k < depth; k += 4) {
    Words signs = hn::Zero(u16);
#pragma GCC unroll 4
    for (int i = k; i < k + 4; ++i) {
      const auto [sign, exponent, high, low] = decode(hn::Load(u8, codes[i]));
      store_widened(u8, hn::Zero(u8), hn::Zero(u8), low, high, packed.values[i]);
      hn::Store(exponent, u8, packed.exponents[i]);
      signs = hn::Or(hn::ShiftRight<1>(signs), hn::BitCast(u16, sign));
    }
    if (!has_rounding_modes) continue;
    hn::Store(hn::BitCast(u8, hn::ShiftRight<4>(signs)), u8, packed.signs[k / 4]);
  }
  return decode.saw_non_finite();
}

inline bool pack_a(const Gemm& gemm, const Unit& /*unit*/, std::int64_t row, const Slab& slab,
                   std::ptrdiff_t ahead, std::byte* bytes) {
  const Matrix& a = gemm.a;
  auto& packed = *reinterpret_cast<PackedRow*>(bytes);
  return a.format == Format::e4m3 ? pack_row<3>(a, row, slab, ahead, packed)
                                  : pack_row<2>(a, row, slab, ahead, packed);
}

inline bool pack_b(const Gemm& gemm, const Unit& /*unit*/, const Panel& panel, const Slab& slab,
                   std::ptrdiff_t ahead, std::byte* bytes) {
  const Matrix& b = gemm.b;
  auto& packed = *reinterpret_cast<PackedPanel*>(bytes);
  return b.format == Format::e4m3 ? pack_panel<3>(b, panel, slab, ahead, packed)
                                  : pack_panel<2>(b, panel, slab, ahead, packed);
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
