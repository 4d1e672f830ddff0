// The FP8 micro-kernel: exact block steps from an SGEMM's inner loop.
//
// Let u = 2^(E-F) be a block's last place. An accumulator that starts at a "magic" number in the
// middle of the binade of 2^23 * u never leaves it, so under rounding toward zero each multiply-add
// adds floor(p / u) * u. The tensor core cuts toward zero instead, which is one u more for each
// negative product that loses bits. Packing nudges A away from zero by so little that no product
// reaches the next multiple of u. Then *every* negative product loses bits and no positive one
// changes, so the correction is the number of negative products: a count of differing signs, which
// does not depend on E. Zeros are packed as tiny values, so that the rule holds for them too.
//
// A block therefore has two passes: `survey` finds the largest product exponent and that count in
// bytes, and `accumulate` runs the multiply-adds.
#if defined(MMAEMU_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_MULTIPLY_INL_H
#undef MMAEMU_MULTIPLY_INL_H
#else
#define MMAEMU_MULTIPLY_INL_H
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernel/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

/// Rows whose accumulators, four vectors each, are in registers at once: half the registers or so.
constexpr int register_rows = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 3 : 6;

/// Entry 16 * a + b is twice the number of bits in which the nibbles a and b differ.
alignas(64) constexpr auto doubled_differences = [] {
  std::array<std::uint8_t, 256> table{};
  for (unsigned i = 0; i < table.size(); ++i) {
    table[i] = static_cast<std::uint8_t>(2 * std::popcount((i >> 4) ^ (i & 15)));
  }
  return table;
}();

struct StepConstants {
  std::uint8_t least_exponent;  ///< the floor, as an fp32 exponent field
  std::int32_t to_magic;        ///< added to the bits of 2^E
  std::int32_t result_mask;

  explicit StepConstants(const Unit& unit)
      // No FP8 product or sum has a bit below 2^-32, and zero's stand-in needs E >= -32.
      : least_exponent(static_cast<std::uint8_t>(std::max(unit.floor, -32) + 127)),
        // A sum moves less than 9 * 2^17 places either way, and a survey's count, which can end
        // up in the fraction, adds at most 17 * 2^17.
        to_magic(((23 - unit.term_bits) << 23) + (3 << 20)),
        result_mask(-(1 << (23 - unit.result_bits))) {}
};

/// Both halves of each word are (largest exponent field << 7) + negative products. The upper half
/// is thus a float of the right exponent, and the lower half carries the count in its low 6 bits.
using Survey = std::int32_t[group_rows][panel_width];
constexpr std::int32_t count_mask = 0x3F;

template <int Block, int Rows>
HWY_INLINE void survey(const StepConstants& constants, const PackedGroup& a, const PackedPanel& b,
                       int first_k, Survey& result) {
  Bytes largest[Rows];
  Bytes negatives[Rows];
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    largest[row] = hn::Set(u8, constants.least_exponent);
    negatives[row] = hn::Zero(u8);
  }

#pragma GCC unroll 1
  for (std::ptrdiff_t quad = first_k / 4; quad < (first_k + Block) / 4; ++quad) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const Bytes b_exponents = hn::Load(u8, b.exponents[4 * quad + i]);
#pragma GCC unroll 6
      for (int row = 0; row < Rows; ++row) {
        const Bytes a_exponent =
            hn::BitCast(u8, hn::Set(i32, a.elements[4 * quad + i][row].exponents));
        largest[row] = hn::Max(largest[row], hn::Add(a_exponent, b_exponents));
        keep_in_order(largest[row]);
      }
    }
    const Bytes b_signs = hn::Load(u8, b.signs[quad]);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const Bytes differences = hn::LoadDup128(u8, &doubled_differences[a.signs[quad][row]]);
      negatives[row] = hn::Add(negatives[row], hn::TableLookupBytes(differences, b_signs));
    }
  }

#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    const Words first =
        hn::ShiftRight<1>(hn::BitCast(u16, hn::InterleaveLower(u8, negatives[row], largest[row])));
    const Words second =
        hn::ShiftRight<1>(hn::BitCast(u16, hn::InterleaveUpper(u8, negatives[row], largest[row])));
    std::int32_t* words = result[row];
    hn::Store(hn::BitCast(i32, hn::InterleaveLower(u16, first, first)), i32, words);
    hn::Store(hn::BitCast(i32, hn::InterleaveUpper(u16, first, first)), i32, words + lanes);
    hn::Store(hn::BitCast(i32, hn::InterleaveLower(u16, second, second)), i32, words + 2 * lanes);
    hn::Store(hn::BitCast(i32, hn::InterleaveUpper(u16, second, second)), i32, words + 3 * lanes);
  }
}

/// Returns magic + cut(c) + the correction, and replaces the survey's words with magic.
HWY_INLINE Floats open_block(const StepConstants& constants, Floats c, std::int32_t* words) {
  const Ints c_exponent = hn::And(hn::BitCast(i32, c), hn::Set(i32, 0x7F800000));
  // In 16-bit lanes the upper halves give E, while the lower ones keep the count.
  const auto larger = hn::Max(hn::BitCast(i16, c_exponent), hn::BitCast(i16, hn::Load(i32, words)));
  const Ints corrected = hn::Add(hn::BitCast(i32, larger), hn::Set(i32, constants.to_magic));
  hn::Store(hn::And(corrected, hn::Set(i32, ~count_mask)), i32, words);
  // c is nudged and counted as a product is.
  const Floats floored = hn::MulAdd(c, hn::Set(f32, 0x1.00001p0F), hn::BitCast(f32, corrected));
  return hn::BitCast(f32,
                     hn::Sub(hn::BitCast(i32, floored), hn::ShiftRight<31>(hn::BitCast(i32, c))));
}

/// The subtraction is exact, and gives +0 for a zero sum.
HWY_INLINE Floats close_block(const StepConstants& constants, Floats sum,
                              const std::int32_t* magic) {
  return hn::And(hn::Sub(sum, hn::BitCast(f32, hn::Load(i32, magic))),
                 hn::BitCast(f32, hn::Set(i32, constants.result_mask)));
}

template <int Block, int FirstRow, int Rows>
HWY_INLINE void accumulate(const StepConstants& constants, const PackedGroup& a,
                           const PackedPanel& b, int first_k, Survey& words, float* accumulators) {
  Floats sums[Rows][4];
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const Floats c = hn::Load(f32, accumulators + (FirstRow + row) * panel_width + v * lanes);
      sums[row][v] = open_block(constants, c, words[FirstRow + row] + v * lanes);
    }
  }

#pragma GCC unroll 4
  for (std::ptrdiff_t k = first_k; k < first_k + Block; ++k) {
    Floats a_values[Rows];
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      a_values[row] = hn::Set(f32, a.elements[k][FirstRow + row].value);
    }
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      Floats b_values = hn::Load(f32, b.values[k] + v * lanes);
      if constexpr (Rows > 1) keep_in_order(b_values);
#pragma GCC unroll 6
      for (int row = 0; row < Rows; ++row) {
        sums[row][v] = hn::MulAdd(a_values[row], b_values, sums[row][v]);
      }
    }
  }

#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      hn::Store(close_block(constants, sums[row][v], words[FirstRow + row] + v * lanes), f32,
                accumulators + (FirstRow + row) * panel_width + v * lanes);
    }
  }
}

template <int Block, int Rows>
HWY_NOINLINE void multiply_group(const StepConstants& constants, const PackedGroup& a,
                                 const PackedPanel& b, int depth, float* accumulators) {
  for (int k = 0; k < depth; k += Block) {
    alignas(64) Survey words;
    survey<Block, Rows>(constants, a, b, k, words);
    constexpr int first_rows = Rows <= register_rows ? Rows : (Rows + 1) / 2;
    accumulate<Block, 0, first_rows>(constants, a, b, k, words, accumulators);
    if constexpr (first_rows < Rows) {
      accumulate<Block, first_rows, Rows - first_rows>(constants, a, b, k, words, accumulators);
    }
  }
}

template <int Block>
constexpr std::array group_kernels{multiply_group<Block, 1>, multiply_group<Block, 2>,
                                   multiply_group<Block, 3>, multiply_group<Block, 4>,
                                   multiply_group<Block, 5>, multiply_group<Block, 6>};

inline void multiply(const Unit& unit, const PackedGroup* a, const std::byte* b, int rows,
                     int strips, bool restart, float* accumulators) {
  const StepConstants constants(unit);
  const auto& kernels = unit.block == 16 ? group_kernels<16> : group_kernels<32>;
  for (int row = 0; row < rows; row += group_rows, ++a, accumulators += group_rows * panel_width) {
    const int count = std::min(group_rows, rows - row);
    for (int i = 0; restart && i < count * panel_width; i += lanes) {
      hn::Store(hn::Zero(f32), f32, accumulators + i);
    }
    kernels[count - 1](constants, *a, *reinterpret_cast<const PackedPanel*>(b),
                       strips * strip_depth, accumulators);
  }
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
