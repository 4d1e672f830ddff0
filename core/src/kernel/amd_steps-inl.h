// AMD's block steps in vectors of doubles, on operands as the wide kernel packs them.
//
// Every cut and floor is to a multiple of u = 2^(E-F), for some E that a survey of exponents finds.
// Under rounding toward zero, adding a term to a magic number whose last place is u floors it, so a
// product costs one multiply-add. Without rounding modes, a term is scaled and floored by itself.
//
// With IsOrdinary, no value is near the ends of fp32's range. Otherwise any finite data gives the
// right result, and amd_multiply-inl.h mends the rest.
#if defined(MMAEMU_AMD_STEPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_AMD_STEPS_INL_H
#undef MMAEMU_AMD_STEPS_INL_H
#else
#define MMAEMU_AMD_STEPS_INL_H
#endif

#include <utility>

#include "kernel/wide_multiply-inl.h"
#include "numerics/amd_step.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::amd {

using wide::Doubles, wide::Longs, wide::Shorts;
using wide::f64, wide::i64, wide::lanes, wide::panel_width, wide::u64;

/// A row of outputs is four vectors.
using Row = Doubles[4];

template <class Visit>
HWY_INLINE void for_each_vector(Visit visit) {
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) visit(v);
}

HWY_INLINE Doubles number(double value) { return hn::Set(f64, value); }

/// 2^floor(log2|x|), or 0.
HWY_INLINE Doubles top_of(Doubles x) { return wide::power_of(hn::BitCast(i64, x)); }

/// One block of a row of A and of a panel of B.
struct Block {
  const wide::PackedRow& a;
  const wide::PackedPanel& b;
  int first;
  // Hidden from the optimiser, so that each address is one of these plus a constant.
  const double* a_values = opaque(a.values + first);
  const std::int32_t* a_exponents = opaque(a.exponents + first);
  const double* b_values = opaque(b.values[first]);
  const std::int16_t* b_exponents = opaque(b.exponents[first]);

  /// With the nudge, if it has one.
  [[nodiscard]] HWY_INLINE Doubles x(int k) const { return number(a_values[k]); }
  [[nodiscard]] HWY_INLINE Doubles y(int k, int v) const {
    return hn::Load(f64, b_values + k * panel_width + v * lanes);
  }
  [[nodiscard]] HWY_INLINE Doubles product(int k, int v) const { return hn::Mul(x(k), y(k, v)); }

  /// 2 to the largest exponent of some products, or to -300 if they are zeros.
  template <int Count, int Stride = 1>
  HWY_INLINE void survey(int from, Row& powers) const {
    Shorts largest = hn::Set(i16, -300 * wide::exponent_step + wide::a_bias);
#pragma GCC unroll 8
    for (int k = from; k < from + Count * Stride; k += Stride) {
      largest = hn::Max(largest, hn::Add(wide::spread(a_exponents[k]),
                                         hn::Load(i16, b_exponents + k * panel_width)));
    }
    largest = hn::And(largest, hn::Set(i16, -wide::exponent_step));
    Longs widened[4];
    wide::widen_to_top(largest, widened);
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA { powers[v] = hn::BitCast(f64, widened[v]); });
  }

  template <int Count, int Stride = 1, class Sum>
  HWY_INLINE void add_products(int from, Sum (&sums)[4], Row& totals) const {
#pragma GCC unroll 8
    for (int k = from; k < from + Count * Stride; k += Stride) {
      const Doubles of_a = x(k);
      for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA { sums[v].add_product(of_a, y(k, v)); });
    }
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA { totals[v] = sums[v].total(); });
  }
};

/// A sum of terms below 2^40 u, each floored at u = power / 2^Bits. A zero sum is +0.
template <int Bits>
class Floors {
 public:
  Floors() = default;
  HWY_INLINE explicit Floors(Doubles power)
      : power_(power), sum_(has_rounding_modes ? hn::Mul(power, to_magic()) : hn::Zero(f64)) {}
  HWY_INLINE Floors(Doubles power, Doubles first) : Floors(power) {
    if constexpr (has_rounding_modes) {
      sum_ = hn::MulAdd(power, to_magic(), first);
    } else {
      add(first);
    }
  }

  HWY_INLINE Floors& add(Doubles term) {
    sum_ = hn::Add(sum_, has_rounding_modes
                             ? term
                             : hn::Floor(hn::Mul(term, wide::divide_power(Bits, power_))));
    return *this;
  }
  HWY_INLINE void add_product(Doubles x, Doubles y) {
    if constexpr (has_rounding_modes) {
      sum_ = hn::MulAdd(x, y, sum_);
      keep_in_order(sum_);
    } else {
      add(hn::Mul(x, y));
    }
  }
  /// Adds so many u. It needs rounding modes.
  HWY_INLINE void add_places(Longs count) {
    sum_ = hn::BitCast(f64, hn::Add(hn::BitCast(i64, sum_), count));
  }

  [[nodiscard]] HWY_INLINE Doubles total() const {
    return has_rounding_modes ? hn::NegMulAdd(power_, to_magic(), sum_)
                              : hn::Mul(sum_, hn::Mul(power_, number(unit)));
  }

 private:
  static constexpr double unit = 1.0 / (std::int64_t{1} << Bits);
  static HWY_INLINE Doubles to_magic() { return number(0x1.8p52 * unit); }

  Doubles power_;
  Doubles sum_;  ///< with the magic number, or else in units of u
};

/// To nearest even at 24 bits, in any rounding mode. It knows no subnormal, Inf or NaN.
HWY_INLINE Doubles to_24_bits(Doubles x) {
  const auto bits = hn::BitCast(u64, x);
  const auto odd = hn::And(hn::ShiftRight<29>(bits), hn::Set(u64, 1));
  return hn::BitCast(f64, hn::And(hn::Add(hn::Add(bits, hn::Set(u64, (1 << 28) - 1)), odd),
                                  hn::Set(u64, ~std::uint64_t{0} << 29)));
}

HWY_INLINE Doubles overflowed(Doubles x) {
  return hn::IfThenElse(hn::Ge(hn::Abs(x), number(0x1p128)), hn::CopySign(hn::Inf(f64), x), x);
}

template <bool IsOrdinary>
HWY_INLINE Doubles to_fp32(Doubles x) {
  if constexpr (IsOrdinary) return to_24_bits(x);
  const Doubles scale = wide::divide_power(23, wide::leading_power<false>(x));
  return overflowed(hn::Mul(hn::Round(hn::Mul(x, scale)), wide::divide_power(0, scale)));
}

/// A subnormal becomes a zero of its sign.
template <bool IsOrdinary>
HWY_INLINE Doubles without_subnormal(Doubles x) {
  if constexpr (IsOrdinary) return x;
  return hn::IfThenElse(hn::Lt(hn::Abs(x), number(0x1p-126)), hn::And(x, number(-0.0)), x);
}

/// 2 to the exponent of an fp32 value, which is at least -126. That matters to no ordinary step.
template <bool IsOrdinary>
HWY_INLINE Doubles exponent_of(Doubles x) {
  return IsOrdinary ? top_of(x) : wide::leading_power<false>(x);
}

/// Sums in doubles, and leaves the few sums that a double does not hold to the reference.
template <int Size>
struct Cdna1 {
  static constexpr int size = Size;

  template <bool IsOrdinary>
  static HWY_INLINE void step(const Block& block, Row& c) {
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
      Doubles sum = hn::Add(c[v], hn::Zero(f64));
      auto is_exact = hn::FirstN(f64, lanes);
#pragma GCC unroll 4
      for (int k = 0; k < Size; ++k) {
        // The difference from the larger of the two is exact, and so shows any loss.
        const Doubles product = block.product(k, v);
        const Doubles before = std::exchange(sum, hn::Add(sum, product));
        is_exact = hn::And(is_exact, hn::And(hn::Eq(hn::Sub(sum, before), product),
                                             hn::Eq(hn::Sub(sum, product), before)));
      }
      if constexpr (!IsOrdinary) is_exact = hn::Or(is_exact, hn::Not(hn::IsFinite(sum)));
      if (!hn::AllTrue(f64, is_exact)) [[unlikely]]
        sum = sums_to_odd(block, v, c[v]);
      c[v] = to_fp32<IsOrdinary>(sum);
    });
  }

  static HWY_NOINLINE Doubles sums_to_odd(const Block& block, int v, Doubles c) {
    alignas(64) double sums[lanes];
    hn::Store(c, f64, sums);
    const auto term = [](double value) { return cut_to_precision(from_double(value), 23, -300); };
    for (int lane = 0; lane < lanes; ++lane) {
      std::array<Number, Size + 1> terms{term(sums[lane])};
      for (int k = block.first; k < block.first + Size; ++k)
        terms[k - block.first + 1] = term(block.a.values[k] * block.b.values[k][v * lanes + lane]);
      sums[lane] = to_double(sum_to_odd(terms));
    }
    return hn::Load(f64, sums);
  }
};

/// A sum of two floats that a double does not hold is too near the larger for its rounding to show.
template <int Size>
struct Cdna2 {
  static constexpr int size = Size;

  template <bool IsOrdinary>
  static HWY_INLINE void step(const Block& block, Row& c) {
    const auto in_fp32 = [](Doubles x) MMAEMU_INLINE_LAMBDA {
      return without_subnormal<IsOrdinary>(to_fp32<IsOrdinary>(x));
    };
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
      const auto product = [&](int k) MMAEMU_INLINE_LAMBDA {
        return IsOrdinary ? block.product(k, v) : in_fp32(block.product(k, v));
      };
      Doubles sum = in_fp32(hn::Add(product(0), product(1)));
      if constexpr (Size == 4)
        sum = in_fp32(hn::Add(sum, in_fp32(hn::Add(product(2), product(3)))));
      const Doubles start = without_subnormal<IsOrdinary>(c[v]);
      c[v] = in_fp32(hn::Add(IsOrdinary ? start : hn::Add(start, hn::Zero(f64)), sum));
    });
  }
};

/// With two groups, they are the even k and the odd.
template <int Size, int Groups>
struct Cdna3 {
  static constexpr int size = Size;

  template <bool IsOrdinary>
  static HWY_INLINE void step(const Block& block, Row& c) {
    Row powers;
    Row sums;
    add_cut_products<IsOrdinary>(block, 0, powers, sums);
    if constexpr (Groups == 2) {
      Row odd_powers;
      Row odd_sums;
      add_cut_products<IsOrdinary>(block, 1, odd_powers, odd_sums);
      for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
        powers[v] = hn::Max(powers[v], odd_powers[v]);
        sums[v] = Floors<24>(powers[v], sums[v]).add(odd_sums[v]).total();
      });
    }
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
      const Doubles of_c = exponent_of<IsOrdinary>(c[v]);
      const Doubles power = hn::Max(powers[v], of_c);
      const Doubles start =
          Groups == 1 ? c[v]
                      : hn::IfThenZeroElse(hn::Lt(of_c, hn::Mul(power, number(0x1p-25))), c[v]);
      const Doubles total =
          Floors<32>(power, sums[v]).add(Floors<24>(power, start).total()).total();
      // Only a magic number can be 0.
      constexpr bool takes_zero = IsOrdinary && has_rounding_modes;
      c[v] = to_fp32<IsOrdinary>(Floors<31>(exponent_of<takes_zero>(total), total).total());
    });
  }

  /// The quick way is the wide kernel's: with A's nudge, a cut is a floor plus u for each negative
  /// product.
  template <bool IsOrdinary>
  static HWY_INLINE void add_cut_products(const Block& block, int group, Row& powers, Row& sums) {
    block.survey<Size / Groups, Groups>(group, powers);
    if constexpr (IsOrdinary && wide::has_quick_loop) {
      Longs negatives[4];
      wide::widen_to_top(wide::count_negatives(block.a, block.b, block.first / Size, 1,
                                               Groups == 1 ? 0xFFFF : 0xAAAA >> group),
                         negatives);
      Floors<24> floors[4];
      for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
        floors[v] = Floors<24>(powers[v]);
        floors[v].add_places(hn::BitCast(i64, hn::ShiftRight<48>(hn::BitCast(u64, negatives[v]))));
      });
      block.add_products<Size / Groups, Groups>(group, floors, sums);
    } else {
      Row scales;
      for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
        scales[v] = wide::divide_power(24, powers[v]);
        sums[v] = hn::Zero(f64);
      });
      for (int k = group; k < Size; k += Groups) {
        const Doubles x = wide::a_value(block.a.values + block.first + k);
        for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
          sums[v] = hn::Add(sums[v], hn::Trunc(hn::Mul(hn::Mul(x, block.y(k, v)), scales[v])));
        });
      }
      for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
        sums[v] = hn::Mul(sums[v], wide::divide_power(0, scales[v]));
      });
    }
  }
};

struct Rdna3 {
  static constexpr int size = 2;

  template <bool IsOrdinary>
  static HWY_INLINE void step(const Block& block, Row& c) {
    Row powers;
    block.survey<2>(0, powers);
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
      // A product's top is at most a place above its exponent, so only c's can decide u.
      const Doubles start = without_subnormal<IsOrdinary>(c[v]);
      const Doubles scale =
          wide::divide_power(26, hn::Max(hn::Mul(powers[v], number(4)), top_of(start)));
      // In units of u, a product adds half of its sign, less half of c's.
      Doubles sum = hn::Sub(hn::Trunc(hn::Mul(start, scale)), hn::CopySignToAbs(number(1), start));
#pragma GCC unroll 2
      for (int k = 0; k < 2; ++k) {
        const Doubles product = block.product(k, v);
        sum = hn::Add(sum, hn::Add(hn::Trunc(hn::Mul(product, scale)),
                                   hn::CopySignToAbs(number(0.5), product)));
      }
      const Doubles rounded = to_24_bits(hn::Mul(sum, wide::divide_power(0, scale)));
      c[v] = hn::IfThenZeroElse(hn::Lt(hn::Abs(rounded), number(0x1p-126)),
                                IsOrdinary ? rounded : overflowed(rounded));
    });
  }
};

template <int Size>
struct Rdna4 {
  static constexpr int size = Size;

  template <bool IsOrdinary>
  static HWY_INLINE void step(const Block& block, Row& c) {
    Row powers[2];
    Row sums[2];
    add_floored_products(block, 0, powers[0], sums[0]);
    add_floored_products(block, Size / 2, powers[1], sums[1]);
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA {
      const Doubles of_products = hn::Max(powers[0][v], powers[1][v]);
      const Doubles power =
          hn::Max(of_products, hn::Mul(exponent_of<IsOrdinary>(c[v]), number(0.25)));
      // Only the products can put u above c.
      auto is_dropped = hn::Lt(hn::Abs(c[v]), hn::Mul(of_products, number(0x1p-24)));
      if constexpr (!IsOrdinary)
        is_dropped = hn::And(is_dropped, hn::Gt(of_products, number(0x1p-102)));
      const Doubles result = to_fp32<IsOrdinary>(Floors<24>(power, sums[0][v])
                                                     .add(sums[1][v])
                                                     .add(hn::IfThenZeroElse(is_dropped, c[v]))
                                                     .total());
      c[v] = IsOrdinary ? result : hn::Add(result, hn::Zero(f64));
    });
  }

  static HWY_INLINE void add_floored_products(const Block& block, int from, Row& powers,
                                              Row& sums) {
    block.survey<Size / 2>(from, powers);
    Floors<24> floors[4];
    for_each_vector([&](int v) MMAEMU_INLINE_LAMBDA { floors[v] = Floors<24>(powers[v]); });
    block.add_products<Size / 2>(from, floors, sums);
  }
};

}  // namespace mmaemu::detail::HWY_NAMESPACE::amd
HWY_AFTER_NAMESPACE();
#endif
