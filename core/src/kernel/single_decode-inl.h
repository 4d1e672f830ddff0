// Decoding for the single kernel. Each element gives a float, with its MX or NVFP4 scale, and a
// signed byte that is one less than its exponent: an fp32 exponent field with its top bit flipped.
//
// A decoder takes the vectors that hold one code for each byte lane, as a PanelReader leaves them.
// Its bytes are in the order of their columns, and its floats in that of a PackedPanel.
#if defined(MMAEMU_SINGLE_DECODE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_SINGLE_DECODE_INL_H
#undef MMAEMU_SINGLE_DECODE_INL_H
#else
#define MMAEMU_SINGLE_DECODE_INL_H
#endif

#include "kernel/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::single {

/// *Ordinary* values are zeros, and those with these exponents. Their products are multiples of
/// 2^-124, and the exponent that a zero's byte gives a product is at most -101.
constexpr int least_ordinary = -52;
constexpr int most_ordinary = 26;
constexpr std::int8_t zero_exponent = -128;

template <class Tag>
using ExponentsOf = hn::Vec<hn::RebindToSigned<Tag>>;

/// The four vectors of floats whose upper halves are these words.
template <class Tag, class WordVector>
HWY_INLINE void widen_words(Tag /*bytes*/, WordVector first, WordVector second,
                            hn::Vec<hn::Repartition<float, Tag>> (&values)[4]) {
  const hn::Repartition<std::uint16_t, Tag> words;
  const hn::Repartition<float, Tag> floats;
  values[0] = hn::BitCast(floats, hn::InterleaveLower(words, hn::Zero(words), first));
  values[1] = hn::BitCast(floats, hn::InterleaveUpper(words, hn::Zero(words), first));
  values[2] = hn::BitCast(floats, hn::InterleaveLower(words, hn::Zero(words), second));
  values[3] = hn::BitCast(floats, hn::InterleaveUpper(words, hn::Zero(words), second));
}

/// The same from each word's two bytes.
template <class Tag>
HWY_INLINE void widen_bytes(Tag tag, hn::Vec<Tag> low, hn::Vec<Tag> high,
                            hn::Vec<hn::Repartition<float, Tag>> (&values)[4]) {
  const hn::Repartition<std::uint16_t, Tag> words;
  widen_words(tag, hn::BitCast(words, hn::InterleaveLower(tag, low, high)),
              hn::BitCast(words, hn::InterleaveUpper(tag, low, high)), values);
}

/// For the formats of up to 8 bits.
template <class Tag, int FractionBits, int SignBit>
class ByteDecoder {
 public:
  using Code = std::uint8_t;

  HWY_INLINE ByteDecoder(Format format, bool is_grouped)
      : decode_(single_code_table(format, is_grouped)) {}

  HWY_INLINE ExponentsOf<Tag> operator()(const hn::Vec<Tag> (&codes)[sizeof(Code)],
                                         hn::Vec<hn::Repartition<float, Tag>> (&values)[4]) {
    const auto [sign, exponent, high, low] = decode_(codes[0]);
    widen_bytes(Tag(), low, high, values);
    return hn::BitCast(hn::RebindToSigned<Tag>(), exponent);
  }

  [[nodiscard]] HWY_INLINE bool all_were_ordinary() const { return !decode_.saw_non_finite(); }

 private:
  Decoder<Tag, FractionBits, SignBit> decode_;
};

/// For bf16, fp16 and tf32.
template <class Tag, Format Own>
class WordDecoder {
 public:
  using Code = std::conditional_t<Own == Format::tf32, std::uint32_t, std::uint16_t>;

  HWY_INLINE WordDecoder(Format /*format*/, bool /*is_grouped*/)
      : least_(hn::Not(hn::Zero(codes_tag))),
        most_(hn::Zero(codes_tag)),
        highest_(hn::Zero(signed_tag)) {}

  HWY_INLINE ExponentsOf<Tag> operator()(const hn::Vec<Tag> (&codes)[sizeof(Code)],
                                         hn::Vec<hn::Repartition<float, Tag>> (&values)[4]) {
    auto fields = hn::Set(tag, 0x80);
#pragma GCC unroll 4
    for (int v = 0; v < bytes; ++v) {
      const Vector code = hn::BitCast(codes_tag, codes[v]);
      const Vector doubled = decode(code, values + v * 4 / bytes);
      if constexpr (Own != Format::fp16) least_ = hn::Min(least_, hn::Sub(doubled, constant(1)));
      fields = hn::Xor(fields, hn::TableLookupBytesOr0(hn::BitCast(tag, doubled),
                                                       hn::LoadDup128(tag, top_bytes[v].data())));
    }
    const ExponentsOf<Tag> exponents = hn::BitCast(signed_tag, fields);
    if constexpr (Own != Format::fp16) highest_ = hn::Max(highest_, exponents);
    return exponents;
  }

  [[nodiscard]] HWY_INLINE bool all_were_ordinary() const {
    if constexpr (Own == Format::fp16)
      return hn::AllTrue(codes_tag, hn::Lt(most_, constant(0x7C00)));
    constexpr std::uint32_t binade = 1U << (8 * bytes - 8);
    return hn::AllTrue(codes_tag, hn::Gt(least_, constant((127 + least_ordinary) * binade - 2))) &&
           hn::AllTrue(signed_tag, hn::Lt(highest_, hn::Set(signed_tag, most_ordinary)));
  }

 private:
  static constexpr int bytes = sizeof(Code);
  static constexpr Tag tag{};
  static constexpr hn::Repartition<Code, Tag> codes_tag{};
  static constexpr hn::RebindToSigned<Tag> signed_tag{};
  static constexpr hn::Repartition<float, Tag> floats{};
  using Vector = hn::Vec<hn::Repartition<Code, Tag>>;

  /// Entry v takes the top byte of each code of vector v to its column's place, and clears the
  /// rest.
  alignas(16) static constexpr auto top_bytes = [] {
    std::array<std::array<std::uint8_t, 16>, bytes> indices{};
    for (int v = 0; v < bytes; ++v) {
      for (int i = 0; i < 16; ++i)
        indices[v][i] = i * bytes / 16 == v ? (i * bytes + bytes - 1) % 16 : 0x80;
    }
    return indices;
  }();

  static HWY_INLINE Vector constant(std::uint32_t value) {
    return hn::Set(codes_tag, static_cast<Code>(value));
  }

  /// Gives one vector's values. It returns lanes whose top byte is the fp32 exponent field, and
  /// which are 0 for zeros alone.
  HWY_INLINE Vector decode(Vector code, hn::Vec<hn::Repartition<float, Tag>>* values) {
    const Vector zero = hn::Zero(codes_tag);
    if constexpr (Own == Format::tf32) {
      const Vector kept = hn::And(code, constant(0xFFFFE000));
      values[0] = hn::BitCast(floats, kept);
      return hn::Add(kept, kept);
    } else if constexpr (Own == Format::bf16) {
      values[0] = hn::BitCast(floats, hn::InterleaveLower(codes_tag, zero, code));
      values[1] = hn::BitCast(floats, hn::InterleaveUpper(codes_tag, zero, code));
      return hn::Add(code, code);
    } else {
      // An integer times its last place, which is the same for subnormals as for the least binade.
      const hn::Repartition<std::int32_t, Tag> integers;
      const Vector magnitude = hn::And(code, constant(0x7FFF));
      most_ = hn::Max(most_, magnitude);
      const Vector below = hn::And(hn::SaturatedSub(magnitude, constant(0x400)), constant(0x7C00));
      const Vector significand = hn::Sub(magnitude, below);
      const Vector place = hn::Add(hn::ShiftRight<3>(below), constant((127 - 24) << 7));
      const Vector signed_place = hn::Or(place, hn::Xor(code, magnitude));
      values[0] = hn::Mul(
          hn::ConvertTo(floats,
                        hn::BitCast(integers, hn::InterleaveLower(codes_tag, significand, zero))),
          hn::BitCast(floats, hn::InterleaveLower(codes_tag, zero, signed_place)));
      values[1] = hn::Mul(
          hn::ConvertTo(floats,
                        hn::BitCast(integers, hn::InterleaveUpper(codes_tag, significand, zero))),
          hn::BitCast(floats, hn::InterleaveUpper(codes_tag, zero, signed_place)));
      return hn::IfThenZeroElse(hn::Eq(magnitude, zero),
                                hn::Add(hn::ShiftRight<2>(below), constant((127 - 14) << 8)));
    }
  }

  Vector least_;
  Vector most_;  ///< fp16's largest magnitude
  ExponentsOf<Tag> highest_;
};

/// One block scale for each byte lane.
template <class Tag>
class BlockScales {
 public:
  using Values = hn::Vec<hn::Repartition<float, Tag>>[4];

  HWY_INLINE explicit BlockScales(Format format)
      : format_(format),
        table_(single_code_table(Format::e4m3, false)),
        unusual_(hn::Zero(signed_tag)) {}

  HWY_INLINE void set(hn::Vec<Tag> codes) {
    if (format_ == Format::ue8m0) {
      // Elements have exponents from -14 to 15.
      const auto usual = hn::Min(hn::Max(codes, hn::Set(tag, 127 + least_ordinary + 14)),
                                 hn::Set(tag, 127 + most_ordinary - 15));
      widen_bytes(tag, hn::ShiftLeft<7>(usual), hn::ShiftRight<1>(usual), values_);
      exponents_ = hn::BitCast(signed_tag, hn::Sub(usual, hn::Set(tag, 127)));
      is_far_ = hn::BitCast(signed_tag, hn::Xor(codes, usual));
      note_nan(hn::Eq(codes, hn::Set(tag, 0xFF)));
      return;
    }
    const auto magnitudes = hn::And(codes, hn::Set(tag, 0x7F));
    const auto [sign, exponent, high, low] = Decoder<Tag, 3>(table_)(magnitudes);
    widen_bytes(tag, low, high, values_);
    // A scale of zero still leaves its products below every floor.
    exponents_ = hn::Add(hn::BitCast(signed_tag, exponent), hn::Set(signed_tag, 1));
    is_far_ = hn::Zero(signed_tag);
    note_nan(hn::Eq(magnitudes, hn::Set(tag, 0x7F)));
  }

  HWY_INLINE ExponentsOf<Tag> apply(ExponentsOf<Tag> exponents, Values& values) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) values[v] = hn::Mul(values[v], values_[v]);
    const auto is_zero = hn::Eq(exponents, hn::Set(signed_tag, zero_exponent));
    unusual_ = hn::Or(unusual_, hn::IfThenZeroElse(is_zero, is_far_));
    return hn::Add(exponents, hn::IfThenZeroElse(is_zero, exponents_));
  }

  [[nodiscard]] HWY_INLINE bool all_were_ordinary() const {
    return hn::AllTrue(signed_tag, hn::Eq(unusual_, hn::Zero(signed_tag)));
  }

 private:
  static constexpr Tag tag{};
  static constexpr hn::RebindToSigned<Tag> signed_tag{};

  HWY_INLINE void note_nan(hn::Mask<Tag> is_nan) {
    unusual_ = hn::Or(unusual_, hn::BitCast(signed_tag, hn::VecFromMask(tag, is_nan)));
  }

  Format format_;
  const CodeTable& table_;
  Values values_{};
  ExponentsOf<Tag> exponents_{};
  ExponentsOf<Tag> is_far_{};  ///< not 0 where only zeros are ordinary under this scale
  ExponentsOf<Tag> unusual_;
};

}  // namespace mmaemu::detail::HWY_NAMESPACE::single
HWY_AFTER_NAMESPACE();
#endif
