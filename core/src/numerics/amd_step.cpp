#include "numerics/amd_step.h"

#include <array>
#include <optional>
#include <vector>

#include "numerics/amd_rules.h"

namespace mmaemu::detail {
namespace {

constexpr int fp32_emin = -126;
/// That of zeros alone. It is below any other.
constexpr int no_exponent = -300;

const FormatInfo& fp32() { return info(Format::fp32); }

int exponent_of(const Number& number) { return number.is_zero() ? no_exponent : number.exponent; }

/// floor(log2|number|)
int top_of(const Number& number) {
  return number.is_zero() ? no_exponent : leading_exponent(number, no_exponent);
}

/// Exact. Their places must be near enough for 63 bits to hold both.
Number operator+(const Number& x, const Number& y) {
  const int place =
      std::min((x.is_zero() ? y : x).last_place(), (y.is_zero() ? x : y).last_place());
  return from_units(units_of(x, place) + units_of(y, place), place);
}

/// To a multiple of 2^place, by a cut or a floor.
Number shortened(const Number& number, Rounding rounding, int place) {
  if (place <= number.last_place()) return number;
  const Number cut = from_units(units_of(number, place), place);
  const bool has_lost = shift(cut.significand, place - number.last_place()) != number.significand;
  return rounding == Rounding::floor && number.negative && has_lost ? cut + from_units(-1, place)
                                                                    : cut;
}

Number without_subnormal(const Number& number) {
  return number.is_subnormal() ? Number{.negative = number.negative} : number;
}

/// What makes `kept` of a value on its way to fp32.
Rounding rounding_to(const Number& kept) {
  return kept.is_zero() ? Rounding::flush : Rounding::nearest;
}

/// A block's terms. Whatever shortens one, or a sum of some, goes through here to be traced.
class BlockTerms {
 public:
  BlockTerms(UnitFamily family, std::span<const Factors> block, std::uint32_t c_code,
             TraceStep* trace)
      : c(unpack(c_code, fp32())), trace_(trace) {
    note_term(c, false);
    if (flushes_operands(family, fp32_emin) && c.is_subnormal()) drop_c();
    for (const auto& [a, b] : block) {
      // A subnormal has its format's least exponent.
      const auto taken = [&](const Number& operand) {
        return flushes_operands(family, operand.exponent) ? without_subnormal(operand) : operand;
      };
      const Number whole = multiply(a, b);
      const Number& product = products.emplace_back(multiply(taken(a), taken(b)));
      note_term(whole, product.significand != whole.significand);
      has_nan_operand = has_nan_operand || a.kind == Number::nan || b.kind == Number::nan;
    }
  }

  void drop_c() {
    c = {.negative = c.negative};
    note(0, c, Rounding::flush);
  }
  Number shorten_c(Rounding rounding, int place) {
    return c.is_zero() ? c : note(0, shortened(c, rounding, place), rounding, place);
  }
  Number shorten(std::size_t index, Rounding rounding, int place) {
    const Number& product = products[index];
    return product.is_zero()
               ? product
               : note(index + 1, shortened(product, rounding, place), rounding, place);
  }
  /// The product becomes `kept` on its way to fp32.
  void round(std::size_t index, const Number& kept) {
    if (products[index].is_zero()) return;
    note(index + 1, kept, rounding_to(kept));
  }

  /// A sum of products, with their largest exponent.
  struct Group {
    Number sum;
    int exponent = no_exponent;
  };

  /// Adds `count` products, `stride` apart, each shortened to 24 bits below their largest exponent.
  Group add_up(std::size_t first, std::size_t stride, std::size_t count, Rounding rounding) {
    Group group;
    for (std::size_t i = 0; i < count; ++i)
      group.exponent = std::max(group.exponent, exponent_of(products[first + i * stride]));
    for (std::size_t i = 0; i < count; ++i) {
      group.sum = group.sum + shorten(first + i * stride, rounding, group.exponent - 24);
      assign(first + i * stride, groups_);
    }
    ++groups_;
    return group;
  }

  void assign(std::size_t index, int part) {
    if (trace_ != nullptr) trace_->terms[index + 1].part = part;
  }

  Number floor_part(std::string_view name, const Number& sum, int place) {
    const Number kept = shortened(sum, Rounding::floor, place);
    note_part(name, sum, kept, sum.is_zero() ? Rounding::none : Rounding::floor,
              sum.is_zero() ? std::nullopt : std::optional(place));
    return kept;
  }

  void note_part(std::string_view name, const Number& value, const Number& kept, Rounding rounding,
                 std::optional<int> place = {}) {
    if (trace_ != nullptr)
      trace_->parts.push_back({{to_double(value), to_double(kept), rounding, place}, name});
  }

  Number c;
  std::vector<Number> products;
  bool has_nan_operand = false;

 private:
  void note_term(const Number& term, bool is_flushed) {
    if (trace_ == nullptr) return;
    trace_->terms.push_back({{to_double(term), to_double(term)}});
    if (term.has_exponent()) trace_->terms.back().exponent = term.exponent;
    if (is_flushed && term.kind == Number::finite)
      note(trace_->terms.size() - 1, {}, Rounding::flush);
  }

  Number note(std::size_t index, const Number& kept, Rounding rounding,
              std::optional<int> place = {}) {
    if (trace_ == nullptr) return kept;
    TraceValue& term = trace_->terms[index];
    term = {term.value, to_double(kept), rounding, place};
    return kept;
  }

  TraceStep* trace_;
  int groups_ = 0;
};

/// The last sum of a step, and the accumulator that it becomes.
struct StepEnd {
  Number sum;
  std::uint32_t code;
};

/// Of any two. It is that of IEEE 754, but for the sign of a zero.
Number sum_of(const Number& x, const Number& y) {
  const std::array terms{x, y};
  return non_finite_sum(x, std::span(terms).last(1)).value_or(sum_to_odd(terms));
}

/// Everything is exact until the one rounding.
StepEnd cdna1(const BlockTerms& terms) {
  std::vector<Number> all = terms.products;
  all.push_back(terms.c);
  const Number sum = sum_to_odd(all);
  return {sum, round_to_nearest(sum, fp32())};
}

/// A tree of fp32 operations, whose subnormal results become zeros.
StepEnd cdna2(BlockTerms& terms) {
  const auto in_fp32 = [](const Number& number) {
    return without_subnormal(unpack(round_to_nearest(number, fp32()), fp32()));
  };
  const auto add = [&](std::string_view name, const Number& x, const Number& y) {
    const Number sum = sum_of(x, y);
    const Number kept = in_fp32(sum);
    terms.note_part(name, sum, kept, rounding_to(kept),
                    kept.has_exponent() ? std::optional(top_of(sum) - 23) : std::nullopt);
    return kept;
  };
  std::vector<Number> p;
  for (std::size_t i = 0; i < terms.products.size(); ++i) {
    terms.round(i, p.emplace_back(in_fp32(terms.products[i])));
    terms.assign(i, static_cast<int>(i / 2));
  }
  Number products = add("first pair", p[0], p[1]);
  if (p.size() == 4) products = add("both pairs", products, add("second pair", p[2], p[3]));
  const Number sum = sum_of(terms.c, products);
  return {sum, round_to_nearest(in_fp32(sum), fp32())};
}

/// The products are cut among themselves, and their sum then meets c in a wider adder that floors.
StepEnd cdna3(BlockTerms& terms, bool is_fp8) {
  const std::size_t count = terms.products.size();
  BlockTerms::Group products;
  if (is_fp8) {
    const BlockTerms::Group even = terms.add_up(0, 2, count / 2, Rounding::cut);
    const BlockTerms::Group odd = terms.add_up(1, 2, count / 2, Rounding::cut);
    products.exponent = std::max(even.exponent, odd.exponent);
    products.sum = terms.floor_part("even k", even.sum, products.exponent - 24);
    products.sum = products.sum + terms.floor_part("odd k", odd.sum, products.exponent - 24);
  } else {
    products = terms.add_up(0, 1, count, Rounding::cut);
  }

  const int exponent = std::max(products.exponent, terms.c.exponent);
  if (is_fp8 && !terms.c.is_zero() && terms.c.exponent < exponent - 25) terms.drop_c();
  const Number total = terms.floor_part("products", products.sum, exponent - 32) +
                       terms.shorten_c(Rounding::floor, exponent - 24);
  const Number sum = terms.floor_part("with c", total, std::max(top_of(total), fp32_emin) - 31);
  return {sum, round_to_nearest(sum, fp32())};
}

/// A product whose sign is not c's comes out one place too large, even if it is zero.
StepEnd rdna3(BlockTerms& terms) {
  int place = top_of(terms.c) - 26;
  for (const Number& product : terms.products)
    place = std::max({place, exponent_of(product) - 24, top_of(product) - 26});

  Number sum = terms.shorten_c(Rounding::cut, place);
  std::int64_t excess = 0;
  for (std::size_t i = 0; i < terms.products.size(); ++i) {
    sum = sum + terms.shorten(i, Rounding::cut, place);
    if (terms.products[i].negative != terms.c.negative) excess += terms.c.negative ? 1 : -1;
  }
  if (excess != 0 && place > no_exponent - 24) {
    terms.note_part("for signs unlike c's", from_units(excess, place), from_units(excess, place),
                    Rounding::none);
    sum = sum + from_units(excess, place);
  }

  // The rounding does not know of subnormals.
  const int last_place = top_of(sum) - 23;
  const Number rounded{
      .significand = shift_to_nearest_even(sum.significand, sum.last_place() - last_place),
      .exponent = last_place,
      .negative = sum.negative};
  return {sum, top_of(rounded) < fp32_emin ? 0 : round_to_nearest(rounded, fp32())};
}

/// Each half of the block is added by itself, and every alignment floors.
StepEnd rdna4(BlockTerms& terms) {
  const std::size_t half = terms.products.size() / 2;
  const BlockTerms::Group first = terms.add_up(0, 1, half, Rounding::floor);
  const BlockTerms::Group second = terms.add_up(half, 1, half, Rounding::floor);
  const int place = std::max({first.exponent - 24, second.exponent - 24, terms.c.exponent - 26});
  if (!terms.c.is_zero() && top_of(terms.c) < place && place > fp32_emin) terms.drop_c();

  Number sum = terms.floor_part("first half", first.sum, place);
  sum = sum + terms.floor_part("second half", second.sum, place);
  sum = sum + terms.shorten_c(Rounding::floor, place);
  const std::uint32_t code = round_to_nearest(sum, fp32());
  return {sum, code == fp32().sign_bit() ? 0 : code};
}

StepEnd run_family(UnitFamily family, BlockTerms& terms) {
  if (family == UnitFamily::cdna2) return cdna2(terms);
  for (std::size_t i = 0; is_cdna3(family) && i < terms.products.size(); ++i) {
    Number& product = terms.products[i];
    if (product.kind != Number::finite || top_of(product) < 128) continue;
    product.kind = Number::infinite;
    terms.round(i, product);
  }
  if (const auto sum = non_finite_sum(terms.c, terms.products))
    return {*sum, round_to_nearest(*sum, fp32())};
  if (is_cdna3(family)) return cdna3(terms, family == UnitFamily::cdna3_fp8);
  if (family == UnitFamily::cdna1) return cdna1(terms);
  return family == UnitFamily::rdna3 ? rdna3(terms) : rdna4(terms);
}

}  // namespace

std::uint32_t amd_step(UnitFamily family, std::span<const Factors> block, std::uint32_t c,
                       TraceStep* trace) {
  BlockTerms terms(family, block, c, trace);
  auto [sum, code] = run_family(family, terms);
  if (sum.kind == Number::nan) {
    const Number products = non_finite_sum({}, terms.products).value_or(Number{});
    code = nan_of(family, terms.has_nan_operand, products.kind == Number::nan, c);
  }

  if (trace != nullptr) {
    if (sum.kind == Number::finite) {
      std::optional<int> largest;
      for (const TraceTerm& term : trace->terms) largest = std::max(largest, term.exponent);
      trace->exponent = largest.value_or(fp32_emin);
    }
    trace->sum = to_double(sum);
    trace->result = decode(code, Format::fp32);
    trace->code = code;
  }
  return code;
}

Number sum_to_odd(std::span<const Number> terms) {
  // In digits of 26 bits, from the lowest. A term has at most 24, so 64 bits hold any carry.
  constexpr int width = 26;
  constexpr int lowest_place = -13 * width;
  constexpr int digit_count = 26;
  std::array<std::int64_t, digit_count> long_sum{};
  for (const Number& term : terms) {
    if (!term.has_exponent()) continue;
    const int digit = (term.last_place() - lowest_place) / width;
    long_sum.at(digit) += units_of(term, lowest_place + digit * width);
  }
  const auto carry = [&] {
    for (std::size_t i = 0; i + 1 < long_sum.size(); ++i) {
      long_sum[i + 1] += long_sum[i] >> width;
      long_sum[i] &= (1 << width) - 1;
    }
  };
  carry();
  Number sum{.exponent = lowest_place + width * digit_count, .negative = long_sum.back() < 0};
  for (std::int64_t& digit : long_sum) digit = sum.negative ? -digit : digit;
  carry();

  for (int i = digit_count - 1; i >= 0; --i) {
    const int taken = std::min(width, 53 - static_cast<int>(std::bit_width(sum.significand)));
    const std::int64_t top = long_sum[i] >> (width - taken);
    sum.significand =
        sum.significand << taken | top | (top << (width - taken) != long_sum[i] ? 1 : 0);
    sum.exponent -= taken;
  }
  return sum;
}

}  // namespace mmaemu::detail
