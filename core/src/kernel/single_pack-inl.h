// Packing for the single kernel. B goes straight from where it lies into the L1 cache, a slab of a
// panel at a time, so one row of A costs little more than reading the weights.
#if defined(MMAEMU_SINGLE_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_SINGLE_PACK_INL_H
#undef MMAEMU_SINGLE_PACK_INL_H
#else
#define MMAEMU_SINGLE_PACK_INL_H
#endif

#include "kernel/single_decode-inl.h"
#include "kernel/wide_gather.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::single {

constexpr hn::ScalableTag<std::int8_t> i8;
using Exponents = hn::Vec<decltype(i8)>;

struct alignas(64) PackedRow {
  float values[slab_depth];
  std::int32_t exponents[slab_depth];  ///< the byte four times: broadcasting 32 bits is only a load
  bool is_ordinary;
};

/// In the orders of the FP8 kernel's panel.
struct alignas(64) PackedPanel {
  float values[slab_depth][panel_width];
  std::int8_t exponents[slab_depth][panel_width];
  bool is_ordinary;
  Upcoming upcoming;  ///< the half that packing has not fetched
};

HWY_INLINE int packed_depth(const Unit& unit, const Slab& slab) {
  return slab.padded_size(std::max(unit.block, run_length));
}

/// For a whole panel, each of whose lines has its scales side by side.
template <int Block>
void transpose_scales(const std::uint8_t* from, std::ptrdiff_t step,
                      std::uint8_t (&codes)[slab_depth / run_length][panel_width]) {
  alignas(64) std::uint8_t squares[16][panel_width]{};
  for (int line = 0; line < panel_width; ++line, from += step) {
    prefetch(from, panel_width * step);
    std::memcpy(&squares[line % 16][line / 16 * 16], from, slab_depth / Block);
  }
  transpose_squares<std::uint8_t>(squares[0], panel_width, squares[0]);
  for (int run = 0; run < slab_depth / run_length; ++run)
    hn::Store(hn::Load(u8, squares[run * run_length / Block]), u8, codes[run]);
}

/// The codes of a slab's block scales, for each run and each of some lines. The rest are those
/// of 1.
template <int Lines>
HWY_INLINE void gather_scales(const Gemm& gemm, Side side, const Panel& lines, const Slab& slab,
                              std::uint8_t (&codes)[slab_depth / run_length][Lines]) {
  const auto& scales = side == Side::a ? gemm.extras.block_scales_a : gemm.extras.block_scales_b;
  if (!scales) return;
  std::memset(codes, scales->format == Format::ue8m0 ? 127 : 0x38, sizeof codes);
  const int shift = std::countr_zero(static_cast<unsigned>(product_scale_block(gemm)));
  const int runs = static_cast<int>(divide_up(slab.size, run_length));
  std::ptrdiff_t places[slab_depth / run_length]{};
  for (int run = 0; run < runs; ++run)
    places[run] = (slab.k_of(run * run_length) >> shift) * scales->column_stride;
  const std::ptrdiff_t step = scales->row_stride;
  const auto* from = static_cast<const std::uint8_t*>(scales->data) + lines.column * step;
  if constexpr (Lines == panel_width) {
    if (lines.columns == Lines && scales->column_stride == 1 && slab.is_whole_and_unbroken())
      return (shift == 4 ? transpose_scales<16> : transpose_scales<32>)(from + places[0], step,
                                                                        codes);
  }
  for (int line = 0; line < lines.columns; ++line, from += step) {
    prefetch(from, places[0] + Lines * step);
#pragma GCC unroll 8
    for (int run = 0; run < runs; ++run) codes[run][line] = from[places[run]];
  }
}

/// Calls Pack::run<Decoder, HasScales>(...), with the decoder of that operand for vectors of Tag.
template <class Tag, class Pack, class... Arguments>
HWY_INLINE void pack_with_decoder(const Gemm& gemm, Side side, Arguments&&... arguments) {
  const auto of_bytes = [&]<int FractionBits, int SignBit>() HWY_ATTR {
    using Own = ByteDecoder<Tag, FractionBits, SignBit>;
    (product_scale_block(gemm) != 0 ? Pack::template run<Own, true>
                                    : Pack::template run<Own, false>)(gemm, side, arguments...);
  };
  switch (gemm.operand(side).format) {
    case Format::e4m3:
      return of_bytes.template operator()<3, 7>();
    case Format::e5m2:
      return of_bytes.template operator()<2, 7>();
    case Format::e3m2:
      return of_bytes.template operator()<2, 5>();
    case Format::e2m3:
      return of_bytes.template operator()<3, 5>();
    case Format::e2m1:
      return of_bytes.template operator()<1, 3>();
    case Format::fp16:
      return Pack::template run<WordDecoder<Tag, Format::fp16>, false>(gemm, side, arguments...);
    case Format::bf16:
      return Pack::template run<WordDecoder<Tag, Format::bf16>, false>(gemm, side, arguments...);
    default:
      return Pack::template run<WordDecoder<Tag, Format::tf32>, false>(gemm, side, arguments...);
  }
}

struct PackRow {
  /// Within 16 bytes, widening keeps the order.
  using Tag = hn::Full128<std::uint8_t>;

  template <class Decode, bool HasScales>
  static HWY_NOINLINE void run(const Gemm& gemm, Side side, const Unit& unit, std::int64_t row,
                               const Slab& slab, std::ptrdiff_t ahead, PackedRow& packed) {
    using Code = Decode::Code;
    const Tag tag;
    const hn::Repartition<float, Tag> floats;
    const int depth = packed_depth(unit, slab);
    alignas(64) std::uint8_t codes[slab_depth * sizeof(Code)];
    gather_row<Code>(gemm.operand(side), row, slab, depth, codes);
    prefetch_row<Code>(gemm.operand(side), row, slab, ahead);
    std::uint8_t scale_codes[slab_depth / run_length][1]{};
    if constexpr (HasScales) gather_scales(gemm, side, {row, 1}, slab, scale_codes);

    Decode decode(gemm.operand(side).format, unit.group > 1);
    BlockScales<Tag> scales(info(gemm.plan->inputs().recipe).scale_format);
    for (int k = 0; k < depth; k += run_length) {
      hn::Vec<decltype(floats)> values[4];
      hn::Vec<Tag> vectors[sizeof(Code)];
#pragma GCC unroll 4
      for (std::size_t v = 0; v < sizeof(Code); ++v)
        vectors[v] = hn::Load(tag, codes + k * sizeof(Code) + 16 * v);
      auto exponents = decode(vectors, values);
      if constexpr (HasScales) {
        scales.set(hn::Set(tag, scale_codes[k / run_length][0]));
        exponents = scales.apply(exponents, values);
      }
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) hn::Store(values[v], floats, &packed.values[k + 4 * v]);
      const auto byte = hn::BitCast(tag, exponents);
      store_widened(tag, byte, byte, byte, byte, &packed.exponents[k]);
    }
    packed.is_ordinary = decode.all_were_ordinary() && scales.all_were_ordinary();
  }
};

struct PackPanel {
  using Tag = hn::ScalableTag<std::uint8_t>;

  template <class Decode, bool HasScales>
  static HWY_NOINLINE void run(const Gemm& gemm, Side side, const Unit& unit, const Panel& panel,
                               const Slab& slab, std::ptrdiff_t ahead, PackedPanel& packed) {
    using Code = Decode::Code;
    const int depth = packed_depth(unit, slab);
    const PanelReader<Code> reader(gemm.operand(side), panel, slab, depth, ahead);
    Upcoming upcoming = reader.upcoming();
    alignas(64) std::uint8_t scale_codes[slab_depth / run_length][panel_width];
    if constexpr (HasScales) gather_scales(gemm, side, panel, slab, scale_codes);

    Decode decode(gemm.operand(side).format, unit.group > 1);
    BlockScales<Tag> scales(info(gemm.plan->inputs().recipe).scale_format);
    for (int first = 0; first < depth; first += run_length) {
      if constexpr (HasScales) scales.set(hn::Load(u8, scale_codes[first / run_length]));
      float* to_values = packed.values[first];
      std::int8_t* to_exponents = packed.exponents[first];
      reader.read(first, [&](int k, const Bytes(&codes)[sizeof(Code)]) MMAEMU_INLINE_LAMBDA {
        if (k % 2 == 0) upcoming.fetch(k / 2);
        Floats values[4];
        Exponents exponents = decode(codes, values);
        if constexpr (HasScales) exponents = scales.apply(exponents, values);
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v)
          hn::Store(values[v], f32, to_values + k * panel_width + v * lanes);
        hn::Store(exponents, i8, to_exponents + k * panel_width);
      });
    }
    packed.is_ordinary = decode.all_were_ordinary() && scales.all_were_ordinary();
    packed.upcoming = upcoming;
  }
};

HWY_NOINLINE inline void pack_panel(const Gemm& gemm, Side side, const Unit& unit,
                                    const Panel& panel, const Slab& slab, std::ptrdiff_t ahead,
                                    PackedPanel& packed) {
  pack_with_decoder<PackPanel::Tag, PackPanel>(gemm, side, unit, panel, slab, ahead, packed);
}

inline bool pack_a(const Gemm& gemm, const Unit& unit, std::int64_t row, const Slab& slab,
                   std::ptrdiff_t ahead, std::byte* bytes) {
  pack_with_decoder<PackRow::Tag, PackRow>(gemm, Side::a, unit, row, slab, ahead,
                                           *reinterpret_cast<PackedRow*>(bytes));
  return false;
}

inline bool pack_b(const Gemm& gemm, const Unit& unit, const Panel& panel, const Slab& slab,
                   std::ptrdiff_t ahead, std::byte* bytes) {
  pack_panel(gemm, Side::b, unit, panel, slab, ahead, *reinterpret_cast<PackedPanel*>(bytes));
  return false;
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::single
HWY_AFTER_NAMESPACE();
#endif
