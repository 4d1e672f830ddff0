// Packing B in vectors. It is cheap enough to be done just in time, a panel into the L1 cache, and
// it is most of the work when M is small.
#if defined(MMAEMU_PACK_B_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_PACK_B_INL_H
#undef MMAEMU_PACK_B_INL_H
#else
#define MMAEMU_PACK_B_INL_H
#endif

#include <cstring>

#include "kernel/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

using Strip = std::uint8_t[strip_depth][panel_width];

/// Transposes 16 by 16 codes into rows of a strip. Four perfect shuffles make a transposition.
HWY_INLINE void transpose_square(const std::uint8_t* from, std::ptrdiff_t stride,
                                 std::uint8_t* to) {
  const hn::Full128<std::uint8_t> row;
  hn::Vec<decltype(row)> rows[16];
  hn::Vec<decltype(row)> shuffled[16];
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) rows[i] = hn::LoadU(row, from + i * stride);
#pragma GCC unroll 4
  for (int pass = 0; pass < 4; ++pass) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(row, rows[i], rows[i + 8]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(row, rows[i], rows[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) hn::Store(rows[i], row, to + i * panel_width);
}

/// The address need not be valid, so it is formed as an integer.
HWY_INLINE void prefetch(const void* base, std::ptrdiff_t offset) {
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(offset);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// Copies `depth` codes of each of `columns` rows of b into a strip, padded with zeros.
HWY_INLINE void gather_strip(const Matrix& b, const std::uint8_t* from, int columns, int depth,
                             std::ptrdiff_t ahead, Strip& strip) {
  const std::ptrdiff_t column_step = b.row_stride;
  const std::ptrdiff_t k_step = b.column_stride;
  const bool whole = columns == panel_width && depth == strip_depth;
  if (whole && k_step == 1) {
    for (int column = 0; column < panel_width; ++column) {
      prefetch(from, column * column_step + ahead);
    }
    for (int column = 0; column < panel_width; column += 16) {
      for (int k = 0; k < strip_depth; k += 16) {
        transpose_square(from + column * column_step + k, column_step, &strip[k][column]);
      }
    }
  } else if (whole && column_step == 1) {
    for (int k = 0; k < strip_depth; ++k) {
      prefetch(from, k * k_step + ahead);
      hn::Store(hn::LoadU(u8, from + k * k_step), u8, strip[k]);
    }
  } else {
    std::memset(strip, 0, sizeof(Strip));
    for (int column = 0; column < columns; ++column) {
      for (int k = 0; k < depth; ++k) strip[k][column] = from[column * column_step + k * k_step];
    }
  }
}

/// Decodes a strip as CodeTable describes, and returns the largest magnitude of each column.
template <int FractionBits>
HWY_INLINE Bytes decode_strip(const Strip& strip, const CodeTable& table, int first_k,
                              PackedPanel& packed) {
  const Bytes high_fixes = hn::LoadDup128(u8, table.high_fixes.data());
  const Bytes low_fixes = hn::LoadDup128(u8, table.low_fixes.data());
  const Bytes exponent_fixes = hn::LoadDup128(u8, table.exponent_fixes.data());
  const Bytes high_bias = hn::Set(u8, table.high_bias);
  const Bytes exponent_bias = hn::Set(u8, table.exponent_bias);
  const Words zero = hn::Zero(u16);
  Bytes largest = hn::Zero(u8);

  for (int quad = 0; quad < strip_depth; quad += 4) {
    Bytes signs = hn::Zero(u8);
#pragma GCC unroll 4
    for (int k = quad; k < quad + 4; ++k) {
      const Bytes code = hn::Load(u8, strip[k]);
      const Bytes magnitude = hn::And(code, hn::Set(u8, 0x7F));
      const Bytes sign = hn::Xor(code, magnitude);
      largest = hn::Max(largest, magnitude);
      signs = hn::Add(hn::BitCast(u8, hn::ShiftRight<1>(hn::BitCast(u16, signs))), sign);

      // Only subnormals need a fix, so entry 15 is 0 and serves all larger codes.
      const Bytes small = hn::Min(magnitude, hn::Set(u8, 15));
      const Bytes high = hn::Add(hn::Add(hn::ShiftRight<FractionBits + 1>(magnitude), high_bias),
                                 hn::Add(hn::TableLookupBytes(high_fixes, small), sign));
      const Bytes low = hn::Add(hn::ShiftLeft<7 - FractionBits>(magnitude),
                                hn::TableLookupBytes(low_fixes, small));
      hn::Store(hn::Add(hn::Add(hn::ShiftRight<FractionBits>(magnitude), exponent_bias),
                        hn::TableLookupBytes(exponent_fixes, small)),
                u8, packed.exponents[first_k + k]);

      const Words first = hn::BitCast(u16, hn::InterleaveLower(u8, low, high));
      const Words second = hn::BitCast(u16, hn::InterleaveUpper(u8, low, high));
      float* values = packed.values[first_k + k];
      hn::Store(hn::BitCast(f32, hn::InterleaveLower(u16, zero, first)), f32, values);
      hn::Store(hn::BitCast(f32, hn::InterleaveUpper(u16, zero, first)), f32, values + lanes);
      hn::Store(hn::BitCast(f32, hn::InterleaveLower(u16, zero, second)), f32, values + 2 * lanes);
      hn::Store(hn::BitCast(f32, hn::InterleaveUpper(u16, zero, second)), f32, values + 3 * lanes);
    }
    hn::Store(hn::BitCast(u8, hn::ShiftRight<4>(hn::BitCast(u16, signs))), u8,
              packed.signs[(first_k + quad) / 4]);
  }
  return largest;
}

inline bool pack_b(const Matrix& b, const Panel& panel, const Slab& slab, std::ptrdiff_t ahead,
                   std::byte* packed_bytes) {
  auto& packed = *reinterpret_cast<PackedPanel*>(packed_bytes);
  const CodeTable& table = code_table(b.format);
  const auto* codes = static_cast<const std::uint8_t*>(b.data) + panel.column * b.row_stride;
  Bytes largest = hn::Zero(u8);
  for (int index = 0; index < slab.strips(); ++index) {
    alignas(64) Strip strip;
    gather_strip(b, codes + slab.k[index] * b.column_stride, panel.columns, slab.strip_size(index),
                 ahead, strip);
    const int first_k = index * strip_depth;
    largest =
        hn::Max(largest, table.fraction_bits == 3 ? decode_strip<3>(strip, table, first_k, packed)
                                                  : decode_strip<2>(strip, table, first_k, packed));
  }
  return !hn::AllFalse(u8, hn::Gt(largest, hn::Set(u8, table.largest_code)));
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
