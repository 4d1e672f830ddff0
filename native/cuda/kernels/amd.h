// AMD's block steps for cuda:plain, in doubles, which hold every term and nearly every sum.
#pragma once

#include "cuda/kernels/terms.h"
#include "numerics/amd_rules.h"

namespace mmaemu::kernels {

/// factors(i, a, b) gives the operands of the block's product i, and +0 past the end of K.
template <class Factors>
class AmdStep {
 public:
  AmdStep(const Arguments& gemm, float c, Factors factors)
      : family_(gemm.family),
        size_(gemm.block),
        c_code_(bits_of(c)),
        c_(taken(unpack(c_code_, fp32_encoding()))),
        factors_(factors) {}

  [[nodiscard]] float result() const {
    unsigned non_finite = 0;
    bool has_nan_operand = false;
    MMAEMU_ROLLED
    for (int i = 0; i < size_; ++i) {
      Term a;
      Term b;
      factors_(i, a, b);
      has_nan_operand =
          has_nan_operand || a.non_finite == not_a_number || b.non_finite == not_a_number;
      const Term term = product(i);
      non_finite |= term.non_finite;
      if (detail::is_cdna3(family_) && term.non_finite == 0 && top_of(exact(term)) >= 128)
        non_finite |= term.negative ? minus_infinity : plus_infinity;
    }
    const unsigned with_c = non_finite | c_.non_finite;
    const float sum = family_ == UnitFamily::cdna2 ? cdna2()
                      : with_c != 0                ? value_of(with_c)
                                                   : finite_sum();
    if (!is_nan(sum)) return sum;
    return float_of(detail::nan_of(family_, has_nan_operand, non_finite == not_a_number, c_code_));
  }

 private:
  static constexpr int least_exponent = -300;

  /// Some products' sum, and their largest exponent.
  struct Group {
    double sum;
    int exponent;
  };

  static double power(int exponent) { return double_of((1023LL + exponent) << 52); }
  static int top_of(double x) {
    return most(static_cast<int>(bits_of_double(x) >> 52 & 0x7FF) - 1023, least_exponent);
  }
  static int exponent_of(const Term& term) {
    return term.significand != 0 ? term.exponent : least_exponent;
  }
  static double exact(const Term& term) {
    if (term.non_finite != 0) return value_of(term.non_finite);
    return term.significand * power(term.exponent - term.fraction_bits) * (term.negative ? -1 : 1);
  }

  /// To a multiple of 2^place, of which it has fewer than 2^63. A zero is +0.
  static double shortened(double x, int place, bool floors) {
    const double scaled = x * power(-place);
    const auto cut = static_cast<double>(static_cast<long long>(scaled));
    return (floors && cut > scaled ? cut - 1 : cut) * power(place);
  }
  static double floored(double x, int place) { return shortened(x, place, true); }

  static float flushed(float x) { return (bits_of(x) & 0x7F800000) == 0 ? x * 0 : x; }

  [[nodiscard]] Term taken(Term operand) const {
    if (operand.non_finite == 0 && detail::flushes_operands(family_, operand.exponent) &&
        operand.significand >> operand.fraction_bits == 0)
      operand.significand = 0;
    return operand;
  }

  [[nodiscard]] Term product(int index) const {
    Term a;
    Term b;
    factors_(index, a, b);
    return multiply(taken(a), taken(b));
  }

  [[nodiscard]] float finite_sum() const {
    if (detail::is_cdna3(family_)) return cdna3();
    if (family_ == UnitFamily::cdna1) return cdna1();
    return family_ == UnitFamily::rdna3 ? rdna3() : rdna4();
  }

  /// Adds the terms into doubles that have no bit in common, as Shewchuk does, and rounds to odd.
  [[nodiscard]] float cdna1() const {
    double parts[5]{exact(c_)};
    MMAEMU_UNROLL
    for (int i = 1; i < 5; ++i) {
      parts[i] = i <= size_ ? exact(product(i - 1)) : 0;
      MMAEMU_UNROLL
      for (int j = 0; j < i; ++j) add_exactly(parts[i], parts[j]);
    }
    double sum = parts[4];
    double lost = 0;
    MMAEMU_UNROLL
    for (int i = 3; i >= 0; --i) {
      if (lost == 0) add_exactly(sum, lost = parts[i]);
    }
    if (lost != 0) sum = double_of((bits_of_double(sum) - ((lost < 0) != (sum < 0) ? 1 : 0)) | 1);
    return static_cast<float>(sum + 0.0);
  }

  /// `sum` gets the rounded sum, and `rest` what that lost.
  static void add_exactly(double& sum, double& rest) {
    const double rounded = sum + rest;
    const double of_rest = rounded - sum;
    rest = (sum - (rounded - of_rest)) + (rest - of_rest);
    sum = rounded;
  }

  [[nodiscard]] float cdna2() const {
    float sum = 0;
    MMAEMU_ROLLED
    for (int i = 0; i < size_; i += 2) {
      const auto in_fp32 = [&](int k) { return flushed(static_cast<float>(exact(product(k)))); };
      sum = flushed(sum + flushed(in_fp32(i) + in_fp32(i + 1)));
    }
    return flushed(flushed(float_of(c_code_)) + 0.0F + sum);
  }

  [[nodiscard]] Group add_up(int first, int stride, int count, bool floors) const {
    Group group{0, least_exponent};
    MMAEMU_ROLLED
    for (int i = 0; i < count; ++i)
      group.exponent = most(group.exponent, exponent_of(product(first + i * stride)));
    MMAEMU_ROLLED
    for (int i = 0; i < count; ++i)
      group.sum += shortened(exact(product(first + i * stride)), group.exponent - 24, floors);
    return group;
  }

  [[nodiscard]] float cdna3() const {
    const int groups = family_ == UnitFamily::cdna3_fp8 ? 2 : 1;
    Group products{0, least_exponent};
    MMAEMU_ROLLED
    for (int first = 0; first < groups; ++first) {
      const Group group = add_up(first, groups, size_ / groups, false);
      products.exponent = most(products.exponent, group.exponent);
      products.sum = floored(products.sum, products.exponent - 24) +
                     floored(group.sum, products.exponent - 24);
    }
    const int exponent = most(products.exponent, c_.exponent);
    const double c = groups == 2 && c_.exponent < exponent - 25 ? 0 : exact(c_);
    const double total = floored(products.sum, exponent - 32) + floored(c, exponent - 24);
    return static_cast<float>(floored(total, most(top_of(total), -126) - 31));
  }

  [[nodiscard]] float rdna3() const {
    int place = top_of(exact(c_)) - 26;
    MMAEMU_ROLLED
    for (int i = 0; i < 2; ++i) place = most(place, exponent_of(product(i)) - 24);
    double sum = shortened(exact(c_), place, false);
    MMAEMU_ROLLED
    for (int i = 0; i < 2; ++i) {
      const Term term = product(i);
      sum += shortened(exact(term), place, false);
      if (term.negative != c_.negative) sum += term.negative ? -power(place) : power(place);
    }
    // Scaled to about 1, it is rounded with no regard to subnormals.
    const int top = top_of(sum);
    const double rounded = static_cast<float>(sum * power(-top)) * power(top);
    return top_of(rounded) < -126 ? 0 : static_cast<float>(rounded);
  }

  [[nodiscard]] float rdna4() const {
    const Group first = add_up(0, 1, size_ / 2, true);
    const Group second = add_up(size_ / 2, 1, size_ / 2, true);
    const int place = most(most(first.exponent, second.exponent) - 24, c_.exponent - 26);
    const double c = top_of(exact(c_)) < place && place > -126 ? 0 : exact(c_);
    return static_cast<float>(floored(first.sum, place) + floored(second.sum, place) +
                              floored(c, place)) +
           0.0F;
  }

  UnitFamily family_;
  int size_;
  unsigned c_code_;
  Term c_;
  Factors factors_;
};

}  // namespace mmaemu::kernels
