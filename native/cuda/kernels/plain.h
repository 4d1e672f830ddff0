// cuda:plain. One thread follows the schedule for one output, in integers, for any plan.
#pragma once

#include "cuda/kernels/arguments.h"

namespace mmaemu::kernels {

/// A block of threads has this many outputs down and across.
inline constexpr int plain_rows = 8;
inline constexpr int plain_columns = 16;

class PlainOutput {
 public:
  PlainOutput(const Arguments& gemm, long long row, long long column)
      : gemm_(gemm), row_(row), column_(column) {}

  [[nodiscard]] float accumulator() const {
    const Walk& walk = gemm_.walk;
    // Adding to -0 changes nothing.
    float total = -0.0F;
    for (int addend = 0; addend < walk.addends(); ++addend) {
      float sum = -0.0F;
      for (int member = 0; member < 2 && walk.split_of(addend, member) >= 0; ++member) {
        sum += partial_sum(walk.split_of(addend, member));
      }
      total = rounded(total + rounded(sum, gemm_.addend), gemm_.total);
    }
    return total;
  }

 private:
  static constexpr int no_exponent = -1000;

  static constexpr unsigned slice_length = 32;

  static float rounded(float value, const detail::EpilogueConstants& format) {
    return format.bytes == 4 ? value : detail::value_after_cast(value, format);
  }

  [[nodiscard]] bool sums_in_fp16() const { return gemm_.accumulator.bytes == 2; }

  /// floor(magnitude * 2^places)
  static unsigned long long shifted(unsigned long long magnitude, int places) {
    if (places <= -64 || magnitude == 0) return 0;
    return places >= 0 ? magnitude << places : magnitude >> -places;
  }

  /// An FP8 operand as fp16, in which e4m3's subnormals are normal.
  static Term widened(Term operand) {
    while (operand.significand != 0 && operand.significand >> operand.fraction_bits == 0 &&
           operand.exponent > -14) {
      operand.significand <<= 1;
      --operand.exponent;
    }
    return operand;
  }

  /// One row of block scales can serve 128 lines.
  static long long scale_line(const Lines& scales, const Lines& operand, long long line) {
    return scales.count == operand.count ? line : line / 128;
  }

  [[nodiscard]] unsigned b_code(long long k) const {
    if (gemm_.b_tables.data == nullptr) return gemm_.b.code(column_, k);
    unsigned word = 0;
    for (int i = 0; i < 3; ++i) word |= gemm_.b.code(column_, k / 8 * 3 + i) << (8 * i);
    return gemm_.b_tables.code(column_ / 8, k / 64 * 8 + ((word >> (k % 8 * 3)) & 7));
  }

  [[nodiscard]] Term product(int split, unsigned index) const {
    const unsigned stored = gemm_.walk.k_of(split, index);
    const Lines& positions = gemm_.a_positions;
    const unsigned k =
        positions.data == nullptr ? stored : stored / 2 * 4 + positions.code(row_, stored) % 4;
    const Term a = unpack(gemm_.a.code(row_, stored), gemm_.a.encoding);
    const Term b = unpack(b_code(k), gemm_.b.encoding);
    return gemm_.two_fp16_steps ? multiply(widened(a), widened(b)) : multiply(a, b);
  }

  /// The product at `index`, or the group from there, with its scales. It has the exponent
  /// no_exponent if all its products are zero, or a scale is.
  [[nodiscard]] Term term_at(int split, unsigned index, unsigned end) const {
    Term term = product(split, index);
    bool is_zero = term.significand == 0;
    if (gemm_.group > 1) {
      int sum = 0;
      for (unsigned i = index; i < least(index + gemm_.group, end); ++i) {
        const Term each = product(split, i);
        sum += static_cast<int>(each.significand << each.exponent) * (each.negative ? -1 : 1);
        is_zero = is_zero && each.significand == 0;
      }
      term = {static_cast<unsigned>(sum < 0 ? -sum : sum), 0, term.fraction_bits, sum < 0, 0};
    }
    if (gemm_.scales_products) {
      const unsigned block = gemm_.walk.k_of(split, index) / gemm_.scale_block;
      Term scale = multiply(
          unpack(gemm_.block_scales_a.code(row_, block), gemm_.block_scales_a.encoding),
          unpack(gemm_.block_scales_b.code(column_, block), gemm_.block_scales_b.encoding));
      scale.negative = false;
      is_zero = is_zero || scale.significand == 0;
      term = multiply(term, scale);
    }
    if (is_zero) term.exponent = no_exponent;
    return term;
  }

  /// units * 2^last_place, cut to the result's bits, or rounded to fp16.
  [[nodiscard]] float stored(long long units, int last_place) const {
    if (units == 0) return 0;
    const unsigned long long magnitude = units < 0 ? -units : units;
    const int exponent = most(last_place + 63 - leading_zeros(magnitude), -126);
    if (exponent > 127) return value_of(units < 0 ? minus_infinity : plus_infinity);
    const int result_bits = sums_in_fp16() ? 23 : gemm_.result_bits;
    const int places = last_place - exponent + result_bits;
    auto kept = static_cast<unsigned>(shifted(magnitude, places));
    if (kept == 0) return 0;
    // Rounding to odd makes the second rounding harmless.
    if (sums_in_fp16() && shifted(kept, -places) != magnitude) kept |= 1;
    // The leading one adds 1 to the exponent field.
    const unsigned bits =
        (static_cast<unsigned>(exponent + 126) << 23) + (kept << (23 - result_bits));
    // Adding +0 makes +0 of -0.
    return rounded(float_of(bits | (units < 0 ? 0x80000000U : 0)), gemm_.accumulator) + 0.0F;
  }

  [[nodiscard]] Term term_of(float c) const {
    if (!sums_in_fp16()) return unpack(bits_of(c), {4, 23, 0, 127, 0x7F7FFFFF, true, 0x80000000});
    return unpack(detail::narrow_output(c, gemm_.accumulator),
                  {2, 10, 0, 15, 0x7BFF, true, 0x8000});
  }

  /// With two steps to a block, `half` picks the products 0, 1, 4, 5... or 2, 3, 6, 7...
  [[nodiscard]] float step(int split, unsigned begin, unsigned end, unsigned half, float c) const {
    const auto for_each_term = [&](auto visit) {
      if (c != 0) visit(term_of(c));
      for (unsigned i = begin; i < end; i += gemm_.group) {
        if (!gemm_.two_fp16_steps || (i - begin) / 2 % 2 == half) visit(term_at(split, i, end));
      }
    };
    int exponent = gemm_.floor;
    unsigned non_finite = 0;
    for_each_term([&](const Term& term) {
      non_finite |= term.non_finite;
      exponent = most(exponent, term.exponent);
    });
    if (non_finite != 0) return value_of(non_finite);

    const int last_place = exponent - gemm_.term_bits;
    long long units = 0;
    for_each_term([&](const Term& term) {
      const auto cut = static_cast<long long>(
          shifted(term.significand, term.exponent - term.fraction_bits - last_place));
      units += term.negative ? -cut : cut;
    });
    return stored(units, last_place);
  }

  [[nodiscard]] float chain(int split, unsigned begin, unsigned end, float c) const {
    for (unsigned first = begin; first < end; first += gemm_.block) {
      float result = gemm_.late_c ? 0 : c;
      for (unsigned half = 0; half < (gemm_.two_fp16_steps ? 2U : 1U); ++half) {
        result = step(split, first, least(first + gemm_.block, end), half, result);
      }
      c = gemm_.late_c ? rounded(result + c, gemm_.accumulator) : result;
    }
    return c;
  }

  /// One chain over every other run of a split.
  [[nodiscard]] float slice(int split, unsigned first, unsigned size) const {
    float c = 0;
    for (; first < size; first += 2 * slice_length)
      c = chain(split, first, least(first + slice_length, size), c);
    return c;
  }

  [[nodiscard]] float partial_sum(int split) const {
    const unsigned size = gemm_.walk.size_of(split);
    const unsigned chunk = gemm_.walk.chunk;
    float sum = value_at(gemm_.c, row_, column_, 0);
    if (gemm_.is_sliced) return slice(split, 0, size) + slice(split, slice_length, size);
    if (chunk == 0) {
      const unsigned remainder = gemm_.remainder_tile != 0 ? size % gemm_.remainder_tile : 0;
      return chain(split, remainder, size, chain(split, 0, remainder, sum));
    }
    for (unsigned begin = 0; begin < size; begin += chunk) {
      const float result = chain(split, begin, least(begin + chunk, size), 0);
      if (gemm_.scale_block == 0 || gemm_.scales_products) {
        sum += result;
        continue;
      }
      const Lines& x = gemm_.block_scales_a;
      const Lines& w = gemm_.block_scales_b;
      sum = detail::add_scaled_chain(
          sum, result, value_at(x, scale_line(x, gemm_.a, row_), begin / chunk, 1),
          value_at(w, scale_line(w, gemm_.b, column_), begin / chunk, 1), gemm_.scales_in_turn);
    }
    return sum;
  }

  const Arguments& gemm_;
  long long row_;
  long long column_;
};

inline void plain(const Arguments& gemm) {
  const auto across = static_cast<unsigned>((gemm.b.count + plain_columns - 1) / plain_columns);
  const long long row =
      1LL * (block_index() / across) * plain_rows + thread_index() / plain_columns;
  const long long column =
      1LL * (block_index() % across) * plain_columns + thread_index() % plain_columns;
  if (row >= gemm.a.count || column >= gemm.b.count) return;
  write_output(gemm, row, column, PlainOutput(gemm, row, column).accumulator());
}

}  // namespace mmaemu::kernels
