// Packing in vectors. It is cheap enough for B to be packed just in time, a panel into the L1
// cache, and it is most of the work when M or N is small.
#if defined(MMAEMU_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_PACK_INL_H
#undef MMAEMU_PACK_INL_H
#else
#define MMAEMU_PACK_INL_H
#endif

#include "kernel/code_table.h"
#include "kernel/gather-inl.h"
#include "numerics/float_mode.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

/// Decodes vectors of codes as CodeTable describes, and watches for NaN and Inf.
template <class Tag, int FractionBits, int SignBit = 7>
class Decoder {
 public:
  using Vector = hn::Vec<Tag>;

  struct Decoded {
    Vector sign;      ///< in bit 7
    Vector exponent;  ///< as the table biases it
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
    const Vector magnitude = hn::And(code, hn::Set(tag, (1 << SignBit) - 1));
    Vector sign = hn::Xor(code, magnitude);
    if constexpr (SignBit != 7)
      sign = hn::And(hn::ShiftLeft<7 - SignBit>(code), hn::Set(tag, 0x80));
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
  gather_row<std::uint8_t>(a, row, slab, slab.strips() * strip_depth, codes);
  prefetch_row<std::uint8_t>(a, row, slab, ahead);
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
  const int depth = slab.strips() * strip_depth;
  const PanelReader<std::uint8_t> reader(b, panel, slab, depth, ahead);
  Upcoming upcoming = reader.upcoming();
  for (int first = 0; first < depth; first += run_length) {
    Words signs = hn::Zero(u16);
    reader.read(first, [&](int k, const Bytes(&codes)[1]) MMAEMU_INLINE_LAMBDA {
      upcoming.fetch(k);
      const auto [sign, exponent, high, low] = decode(codes[0]);
      store_widened(u8, hn::Zero(u8), hn::Zero(u8), low, high, packed.values[first + k]);
      hn::Store(exponent, u8, packed.exponents[first + k]);
      if (!has_rounding_modes) return;
      signs = hn::Or(hn::ShiftRight<1>(signs), hn::BitCast(u16, sign));
      if (k % 4 != 3) return;
      hn::Store(hn::BitCast(u8, hn::ShiftRight<4>(signs)), u8, packed.signs[(first + k) / 4]);
      signs = hn::Zero(u16);
    });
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
