// cuda:plain. One thread follows the schedule for one output, in integers, for any unit and format.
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
    float total = 0;
    for (int addend = 0; addend < walk.addends(); ++addend) {
      float sum = 0;
      for (int member = 0; member < 2 && walk.split_of(addend, member) >= 0; ++member) {
        sum += partial_sum(walk.split_of(addend, member));
      }
      total += sum;
    }
    return total;
  }

 private:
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

  [[nodiscard]] Term product(int split, unsigned index) const {
    const unsigned k = gemm_.walk.k_of(split, index);
    const Term a = unpack(gemm_.a.code(row_, k), gemm_.a.encoding);
    const Term b = unpack(gemm_.b.code(column_, k), gemm_.b.encoding);
    return gemm_.two_fp16_steps ? multiply(widened(a), widened(b)) : multiply(a, b);
  }

  /// units * 2^last_place, cut to the result's bits.
  [[nodiscard]] float stored(long long units, int last_place) const {
    if (units == 0) return 0;
    const unsigned long long magnitude = units < 0 ? -units : units;
    const int exponent = most(last_place + 63 - leading_zeros(magnitude), -126);
    if (exponent > 127) return value_of(units < 0 ? minus_infinity : plus_infinity);
    const auto kept =
        static_cast<unsigned>(shifted(magnitude, last_place - exponent + gemm_.result_bits));
    if (kept == 0) return 0;
    // The leading one adds 1 to the exponent field.
    const unsigned bits =
        (static_cast<unsigned>(exponent + 126) << 23) + (kept << (23 - gemm_.result_bits));
    return float_of(bits | (units < 0 ? 0x80000000U : 0));
  }

  /// With two steps to a block, `half` picks the products 0, 1, 4, 5... or 2, 3, 6, 7...
  [[nodiscard]] float step(int split, unsigned begin, unsigned end, unsigned half, float c) const {
    const auto for_each_term = [&](auto visit) {
      visit(unpack(bits_of(c), {4, 23, 0, 127, 0x7F7FFFFF, true}));
      for (unsigned i = begin; i < end; ++i) {
        if (!gemm_.two_fp16_steps || (i - begin) / 2 % 2 == half) visit(product(split, i));
      }
    };
    int exponent = gemm_.floor;
    unsigned non_finite = 0;
    for_each_term([&](const Term& term) {
      non_finite |= term.non_finite;
      if (term.significand != 0) exponent = most(exponent, term.exponent);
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

  [[nodiscard]] float chain(int split, unsigned begin, unsigned end) const {
    float c = 0;
    for (unsigned first = begin; first < end; first += gemm_.block) {
      float result = gemm_.late_c ? 0 : c;
      for (unsigned half = 0; half < (gemm_.two_fp16_steps ? 2U : 1U); ++half) {
        result = step(split, first, least(first + gemm_.block, end), half, result);
      }
      c = gemm_.late_c ? result + c : result;
    }
    return c;
  }

  [[nodiscard]] float partial_sum(int split) const {
    const unsigned size = gemm_.walk.size_of(split);
    const unsigned chunk = gemm_.walk.chunk != 0 ? gemm_.walk.chunk : size;
    float sum = 0;
    for (unsigned begin = 0; begin < size; begin += chunk)
      sum += chain(split, begin, least(begin + chunk, size));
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
