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
// A block therefore needs a *survey* in bytes, of its largest product exponent and that count, and
// then the multiply-adds. These leave half the vector pipes idle, so each block's loop also surveys
// the next block.
#if defined(MMAEMU_MULTIPLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_MULTIPLY_INL_H
#undef MMAEMU_MULTIPLY_INL_H
#else
#define MMAEMU_MULTIPLY_INL_H
#endif

#include <array>
#include <bit>

#include "kernel/vectors-inl.h"
#include "support/memory.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

/// Rows that are in registers at once, with six vectors each. Below AVX-512, x86 has 16 registers.
constexpr int group_rows = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

/// Entry 16 * a + b is twice the number of bits in which the nibbles a and b differ.
alignas(64) constexpr auto doubled_differences = [] {
  std::array<std::uint8_t, 256> table{};
  for (unsigned i = 0; i < table.size(); ++i) {
    table[i] = static_cast<std::uint8_t>(2 * std::popcount((i >> 4) ^ (i & 15)));
  }
  return table;
}();

struct StepConstants {
  std::int32_t to_magic;  ///< added to the bits of 2^E
  std::int32_t result_mask;

  // A sum moves less than 9 * 2^17 places either way, and a survey's count, which can end up in the
  // fraction, adds at most 17 * 2^17.
  explicit StepConstants(const Unit& unit)
      : to_magic(((23 - unit.term_bits) << 23) + (3 << 20)),
        result_mask(-(1 << (23 - unit.result_bits))) {}
};

/// A place in K, in both packed operands. With these pointers hidden from the optimiser, every
/// address in a block is one of them plus a constant; left to itself, GCC spills dozens.
struct Cursor {
  const std::byte* a_values;
  const std::byte* a_signs;
  const float* b_values;
  const std::uint8_t* b_exponents;
  const std::uint8_t* b_signs;

  HWY_INLINE Cursor(const PackedRow* a, const PackedPanel& b, std::size_t k)
      : a_values(opaque(reinterpret_cast<const std::byte*>(a) + k * sizeof(float))),
        a_signs(opaque(reinterpret_cast<const std::byte*>(a) + k / 4)),
        b_values(opaque(b.values[k])),
        b_exponents(opaque(b.exponents[k])),
        b_signs(opaque(b.signs[k / 4])) {}

  [[nodiscard]] HWY_INLINE float a_value(int row, int k) const {
    return load<float>(a_values + row * sizeof(PackedRow) + offsetof(PackedRow, values), k);
  }
  [[nodiscard]] HWY_INLINE std::int32_t a_exponent(int row, int k) const {
    return load<std::int32_t>(a_values + row * sizeof(PackedRow) + offsetof(PackedRow, exponents),
                              k);
  }
  [[nodiscard]] HWY_INLINE std::uint8_t a_nibble(int row, int quad) const {
    return load<std::uint8_t>(a_signs + row * sizeof(PackedRow) + offsetof(PackedRow, signs), quad);
  }
};

/// What one row of outputs needs to know of a block before its multiply-adds.
struct Survey {
  Bytes largest;    ///< product exponent, as an fp32 exponent field
  Bytes negatives;  ///< twice the number of negative products

  /// No FP8 product or sum has a bit below 2^-32, and zero's stand-in needs E >= -32.
  HWY_INLINE void clear() {
    largest = hn::Set(u8, 127 - 32);
    negatives = hn::Zero(u8);
  }
};

template <int Rows>
HWY_INLINE void survey_exponents(const Cursor& at, int k, Survey (&surveys)[Rows]) {
  Bytes b_exponents = hn::Load(u8, at.b_exponents + k * panel_width);
  if constexpr (Rows > 1) keep_in_order(b_exponents);
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    const Bytes a_exponent = hn::BitCast(u8, hn::Set(i32, at.a_exponent(row, k)));
    surveys[row].largest = hn::Max(surveys[row].largest, hn::Add(a_exponent, b_exponents));
    keep_in_order(surveys[row].largest);
  }
}

template <int Rows>
HWY_INLINE void survey_signs(const Cursor& at, int quad, Survey (&surveys)[Rows]) {
  const Bytes b_signs = hn::Load(u8, at.b_signs + quad * panel_width);
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    const Bytes differences = hn::LoadDup128(u8, &doubled_differences[at.a_nibble(row, quad)]);
    surveys[row].negatives =
        hn::Add(surveys[row].negatives, hn::TableLookupBytes(differences, b_signs));
    keep_in_order(surveys[row].negatives);
  }
}

template <int Rows>
HWY_INLINE void add_products(const Cursor& at, int k, Floats (&sums)[Rows][4]) {
  Floats a_values[Rows];
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) a_values[row] = hn::Set(f32, at.a_value(row, k));
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    Floats b_values = hn::Load(f32, at.b_values + k * panel_width + v * lanes);
    if constexpr (Rows > 1) keep_in_order(b_values);
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
      sums[row][v] = hn::MulAdd(a_values[row], b_values, sums[row][v]);
      keep_in_order(sums[row][v]);
    }
  }
}

/// Returns magic + cut(c) + the correction, and stores magic. Both halves of each lane of
/// `surveyed` are (largest exponent field << 7) + negative products: the upper half is a float of
/// that exponent, and the lower half carries the count in its low six bits.
HWY_INLINE Floats open_block(const StepConstants& constants, Floats c, Words surveyed,
                             float* magic) {
  const Ints c_exponent = hn::And(hn::BitCast(i32, c), hn::Set(i32, 0x7F800000));
  // In 16-bit lanes the upper halves give E, while the lower ones keep the count.
  const auto larger = hn::Max(hn::BitCast(i16, c_exponent), hn::BitCast(i16, surveyed));
  const Ints corrected = hn::Add(hn::BitCast(i32, larger), hn::Set(i32, constants.to_magic));
  hn::Store(hn::BitCast(f32, hn::And(corrected, hn::Set(i32, ~0x3F))), f32, magic);
  // c is nudged and counted as a product is.
  const Floats floored = hn::MulAdd(c, hn::Set(f32, 0x1.00001p0F), hn::BitCast(f32, corrected));
  Ints sum = hn::Sub(hn::BitCast(i32, floored), hn::ShiftRight<31>(hn::BitCast(i32, c)));
  keep_in_order(sum);
  return hn::BitCast(f32, sum);
}

HWY_INLINE void open_row(const StepConstants& constants, const Survey& survey, Floats (&sums)[4],
                         float* magic) {
  const Words first = hn::ShiftRight<1>(
      hn::BitCast(u16, hn::InterleaveLower(u8, survey.negatives, survey.largest)));
  sums[0] = open_block(constants, sums[0], hn::InterleaveLower(u16, first, first), magic);
  sums[1] = open_block(constants, sums[1], hn::InterleaveUpper(u16, first, first), magic + lanes);
  const Words second = hn::ShiftRight<1>(
      hn::BitCast(u16, hn::InterleaveUpper(u8, survey.negatives, survey.largest)));
  sums[2] =
      open_block(constants, sums[2], hn::InterleaveLower(u16, second, second), magic + 2 * lanes);
  sums[3] =
      open_block(constants, sums[3], hn::InterleaveUpper(u16, second, second), magic + 3 * lanes);
}

/// The subtraction is exact, and gives +0 for a zero sum.
HWY_INLINE void close_row(const StepConstants& constants, Floats (&sums)[4], const float* magic) {
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    sums[v] = hn::And(hn::Sub(sums[v], hn::Load(f32, magic + v * lanes)),
                      hn::BitCast(f32, hn::Set(i32, constants.result_mask)));
  }
}

/// Adds a block whose surveys are given, and replaces them with those of the next.
template <int Block, int Rows>
HWY_INLINE void run_block(const StepConstants& constants, const Cursor& at, const Cursor& next,
                          Survey (&surveys)[Rows], Floats (&sums)[Rows][4]) {
  alignas(64) float storage[Rows][panel_width];
  auto* magic = opaque(storage);
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) {
    open_row(constants, surveys[row], sums[row], magic[row]);
    surveys[row].clear();
  }
#pragma GCC unroll 4
  for (int quad = 0; quad < Block / 4; ++quad) {
#pragma GCC unroll 4
    for (int i = 4 * quad; i < 4 * quad + 4; ++i) {
      add_products(at, i, sums);
      survey_exponents(next, i, surveys);
    }
    survey_signs(next, quad, surveys);
  }
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) close_row(constants, sums[row], opaque(magic + row)[0]);
}

/// Runs `depth` of K on `groups` groups of Rows rows.
template <int Block, int Rows>
HWY_NOINLINE void multiply_groups(const StepConstants& constants, const PackedRow* a,
                                  const PackedPanel& b, int groups, int depth, bool restart,
                                  float* accumulators) {
  const Cursor first(a, b, 0);
  Survey surveys[Rows];
#pragma GCC unroll 4
  for (int row = 0; row < Rows; ++row) surveys[row].clear();
#pragma GCC unroll 1
  for (int quad = 0; quad < Block / 4; ++quad) {
    for (int i = 0; i < 4; ++i) survey_exponents(first, 4 * quad + i, surveys);
    survey_signs(first, quad, surveys);
  }

  for (; groups > 0; --groups, a += Rows, accumulators += Rows * panel_width) {
    Floats sums[Rows][4];
#pragma GCC unroll 16
    for (int i = 0; i < 4 * Rows; ++i) {
      sums[i / 4][i % 4] = restart ? hn::Zero(f32) : hn::Load(f32, accumulators + i * lanes);
    }
    for (int k = 0; k < depth; k += Block) {
      // After the very last block there is none to survey, and the first is surveyed again.
      const bool last = k + Block == depth;
      run_block<Block>(constants, Cursor(a, b, k),
                       Cursor(last && groups > 1 ? a + Rows : a, b, last ? 0 : k + Block), surveys,
                       sums);
    }
#pragma GCC unroll 16
    for (int i = 0; i < 4 * Rows; ++i) hn::Store(sums[i / 4][i % 4], f32, accumulators + i * lanes);
  }
}

/// Whole groups of Rows rows, then the rest in smaller groups.
template <int Block, int Rows = group_rows>
void multiply_rows(const StepConstants& constants, const PackedRow* a, const PackedPanel& b,
                   int rows, int depth, bool restart, float* accumulators) {
  const int done = rows / Rows * Rows;
  if (done > 0)
    multiply_groups<Block, Rows>(constants, a, b, rows / Rows, depth, restart, accumulators);
  if constexpr (Rows > 1) {
    multiply_rows<Block, Rows / 2>(constants, a + done, b, rows - done, depth, restart,
                                   accumulators + done * panel_width);
  }
}

inline void multiply(const Unit& unit, const std::byte* a, const std::byte* b, const Piece& piece,
                     bool restart, float* accumulators) {
  const auto& [gemm, first_row, rows, panel, slab] = piece;
  const auto run = unit.block == 16 ? multiply_rows<16> : multiply_rows<32>;
  run(StepConstants(unit), reinterpret_cast<const PackedRow*>(a),
      *reinterpret_cast<const PackedPanel*>(b), rows, slab.strips() * strip_depth, restart,
      accumulators);
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
