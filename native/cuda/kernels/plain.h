// cuda:plain. One thread follows the schedule for one output, for any plan.
#pragma once

#include "cuda/kernels/amd.h"
#include "cuda/kernels/product.h"

namespace mmaemu::kernels {

/// A block of threads has this many outputs down and across.
inline constexpr int plain_rows = 8;
inline constexpr int plain_columns = 16;

class PlainOutput {
 public:
  PlainOutput(const Product& product, unsigned row, unsigned column)
      : product_(product), gemm_(product.gemm), row_(row), column_(column) {}

  [[nodiscard]] float accumulator() const {
    const Walk& walk = gemm_.walk;
    float total = -0.0F;
    for (int addend = 0; addend < walk.addends(); ++addend) {
      float sum = -0.0F;
      MMAEMU_ROLLED
      for (int member = 0; member < 2; ++member) {
        const Course course = walk.course(addend, member);
        if (course.split < 0) continue;
        sum += partial_sum(course, [&](unsigned begin, unsigned end, float c) {
          return chain(course, begin, end, c);
        });
      }
      total = product_.merged(total, sum);
    }
    return total;
  }

  /// K is not split, and no addition may touch a single chain's NaN.
  [[nodiscard]] float amd_accumulator() const {
    return partial_sum(gemm_.walk.course(0, 0), [&](unsigned begin, unsigned end, float c) {
      for (unsigned first = begin; first < end; first += gemm_.block) {
        const auto factors = [&](int index, Term& a, Term& b) {
          const unsigned k = first + index;
          a = operand(Slot::a, k < end ? product_.code(Slot::a, row_, k) : 0);
          b = operand(Slot::b, k < end ? product_.code(Slot::b, column_, k) : 0);
        };
        c = AmdStep(gemm_, c, factors).result();
      }
      return c;
    });
  }

 private:
  /// An FP8 operand as fp16, in which e4m3's subnormals are normal.
  static Term widened(Term operand) {
    while (operand.significand != 0 && operand.significand >> operand.fraction_bits == 0 &&
           operand.exponent > -14) {
      operand.significand <<= 1;
      --operand.exponent;
    }
    return operand;
  }

  [[nodiscard]] unsigned b_code(long long k) const {
    if (!gemm_.has(Slot::b_tables)) return product_.code(Slot::b, column_, k);
    unsigned word = 0;
    for (int i = 0; i < 3; ++i) word |= product_.code(Slot::b, column_, k / 8 * 3 + i) << (8 * i);
    return product_.code(Slot::b_tables, column_ / 8, k / 64 * 8 + ((word >> (k % 8 * 3)) & 7));
  }

  [[nodiscard]] Term operand(Slot::Name slot, unsigned code) const {
    const Encoding& encoding = product_.encoding(slot);
    return unpack(product_.as_loaded(code, encoding.bytes), encoding);
  }

  [[nodiscard]] Term product_at(int split, unsigned index) const {
    const unsigned stored = gemm_.walk.k_of(split, index);
    const unsigned k = gemm_.has(Slot::a_positions)
                           ? stored / 2 * 4 + product_.code(Slot::a_positions, row_, stored) % 4
                           : stored;
    const Term a = operand(Slot::a, product_.code(Slot::a, row_, stored));
    const Term b = operand(Slot::b, b_code(k));
    return gemm_.two_fp16_steps ? multiply(widened(a), widened(b)) : multiply(a, b);
  }

  /// The product at `index`, or the group from there, with its scales. It has no exponent if all
  /// its products are zero, or a scale is.
  [[nodiscard]] Term term_at(int split, unsigned index, unsigned end) const {
    Term term = product_at(split, index);
    bool is_zero = term.significand == 0;
    if (gemm_.group > 1) {
      int sum = 0;
      MMAEMU_ROLLED
      for (unsigned i = index; i < least(index + gemm_.group, end); ++i) {
        const Term each = product_at(split, i);
        sum += static_cast<int>(each.significand << each.exponent) * (each.negative ? -1 : 1);
        is_zero = is_zero && each.significand == 0;
      }
      term = {static_cast<unsigned>(sum < 0 ? -sum : sum), 0, term.fraction_bits, sum < 0, 0};
    }
    if (gemm_.scales_products) {
      const unsigned block = gemm_.walk.k_of(split, index) / gemm_.scale_block;
      const Term scale = scale_product(product_.term(Slot::block_scales_a, row_, block),
                                       product_.term(Slot::block_scales_b, column_, block));
      is_zero = is_zero || scale.significand == 0;
      term = multiply(term, scale);
    }
    if (is_zero) term.exponent = Term::no_exponent;
    return term;
  }

  /// With two steps to a block, the halves are the products 0, 1, 4, 5... and 2, 3, 6, 7...
  [[nodiscard]] float block(int split, unsigned begin, unsigned end, float c) const {
    float result = gemm_.late_c ? 0 : c;
    MMAEMU_ROLLED
    for (unsigned half = 0; half < (gemm_.two_fp16_steps ? 2U : 1U); ++half) {
      result = block_step(gemm_, gemm_.accumulator.bytes == 2, result, [&](auto visit) {
        MMAEMU_ROLLED
        for (unsigned i = begin; i < end; i += gemm_.group) {
          if (!gemm_.two_fp16_steps || (i - begin) / 2 % 2 == half) visit(term_at(split, i, end));
        }
      });
    }
    return gemm_.late_c ? rounded(result + c, gemm_.accumulator) : result;
  }

  [[nodiscard]] float chain(const Course& course, unsigned index, unsigned end, float c) const {
    // Nothing changes a NaN.
    for (; index < end && !is_nan(c); index = course.next(index, end - index)) {
      const unsigned stop = index + course.count(index, end - index);
      for (unsigned first = index; first < stop && !is_nan(c); first += gemm_.block)
        c = block(course.split, first, least(first + gemm_.block, stop), c);
    }
    return c;
  }

  /// chain(begin, end, c) runs one.
  template <class Chain>
  [[nodiscard]] float partial_sum(const Course& course, Chain chain) const {
    const Walk& walk = gemm_.walk;
    float sum = gemm_.has(Slot::c) ? float_of(product_.code(Slot::c, row_, column_)) : 0;
    for (unsigned begin = course.first;
         begin < course.size && (begin == course.first || !is_nan(sum));
         begin = walk.chain_end(course, begin)) {
      const float result = chain(begin, walk.chain_end(course, begin), walk.chunk == 0 ? sum : 0);
      if (product_.scales_chains()) {
        const unsigned scale = begin / walk.chunk;
        sum = detail::add_scaled_chain(
            sum, result, product_.value(Slot::block_scales_a, row_, scale, 1),
            product_.value(Slot::block_scales_b, column_, scale, 1), gemm_.scales_in_turn);
      } else {
        sum = walk.chunk == 0 ? result : sum + result;
      }
    }
    return sum;
  }

  const Product& product_;
  const Arguments& gemm_;
  unsigned row_;
  unsigned column_;
};

inline void plain(const Arguments& gemm) {
  const Product product(gemm, plain_rows, plain_columns);
  const unsigned row = product.first_row + thread_index() / plain_columns;
  const unsigned column = product.first_column + thread_index() % plain_columns;
  if (!product.has_output(row, column)) return;
  const PlainOutput output(product, row, column);
  product.write_output(
      row, column,
      gemm.family == UnitFamily::nvidia ? output.accumulator() : output.amd_accumulator());
}

}  // namespace mmaemu::kernels
