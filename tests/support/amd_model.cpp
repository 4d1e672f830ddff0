// AMD's units and hipBLASLt's epilogue in the wide model.
#include <stdexcept>

#include "support/wide_model.h"
#include "support/wide_numbers.h"

namespace model {
namespace {

constexpr int far_below = -290;
constexpr std::uint32_t default_nan = 0xFFC00000;
constexpr std::uint32_t minus_zero = 0x80000000;

struct Signed {
  Wide size;
  bool negative = false;

  Signed() = default;
  Signed(const Wide& magnitude, bool is_negative) : size(magnitude), negative(is_negative) {}
  explicit Signed(const Value& value) : Signed(value.magnitude(), value.negative) {}

  Signed operator+(const Signed& other) const {
    if (negative == other.negative) return {size + other.size, negative};
    return size > other.size ? Signed(size - other.size, negative)
                             : Signed(other.size - size, other.negative);
  }
  [[nodiscard]] bool zero() const { return size == Wide(); }
  [[nodiscard]] int log2() const { return zero() ? far_below : size.log2(); }
  [[nodiscard]] Signed cut(int place) const { return {size.without_bits_below(place), negative}; }
  [[nodiscard]] Signed floor(int place) const {
    return negative && cut(place).size != size ? cut(place) + Signed(Wide(1, place), true)
                                               : cut(place);
  }
  [[nodiscard]] std::uint32_t rounded() const {
    return zero() ? 0 : nearest(size, negative, layout_of("fp32"));
  }
};

using Values = std::vector<Value>;

int largest_exponent(const Values& products) {
  int largest = far_below;
  for (const Value& each : products)
    largest = each.zero() ? largest : std::max(largest, each.exponent);
  return largest;
}

Signed aligned_sum(const Values& products, bool floors) {
  const int place = largest_exponent(products) - 24;
  Signed sum;
  for (const Value& each : products)
    sum = sum + (floors ? Signed(each).floor(place) : Signed(each).cut(place));
  return sum;
}

int exponent_of_c(const Value& c) { return c.zero() ? -126 : c.exponent; }

/// The code of a sum that has NaN or Inf among its terms.
std::optional<std::uint32_t> special_sum(const Values& terms) {
  const auto has_infinity = [&](bool negative) {
    return std::ranges::any_of(
        terms, [&](const Value& term) { return term.infinite && term.negative == negative; });
  };
  if (std::ranges::any_of(terms, &Value::nan) || (has_infinity(false) && has_infinity(true)))
    return default_nan;
  if (has_infinity(true)) return 0xFF800000;
  return has_infinity(false) ? std::optional(0x7F800000U) : std::nullopt;
}

Values with(Values terms, const Value& last) {
  terms.push_back(last);
  return terms;
}

std::uint32_t fp32_sum(std::uint32_t x, std::uint32_t y) {
  const Values terms{read(x, "fp32"), read(y, "fp32")};
  if (x == minus_zero && y == minus_zero) return x;
  return special_sum(terms).value_or((Signed(terms[0]) + Signed(terms[1])).rounded());
}

std::uint32_t in_fp32(const Value& value) { return value.nan ? default_nan : write(value, "fp32"); }

std::uint32_t cdna2_step(const Values& products, std::uint32_t c) {
  const auto flush = [](std::uint32_t x) { return (x & 0x7F800000) == 0 ? x & minus_zero : x; };
  Codes level;
  for (const Value& product : products) level.push_back(flush(in_fp32(product)));
  for (; level.size() > 1; level.resize(level.size() / 2)) {
    for (std::size_t i = 0; i < level.size(); i += 2)
      level[i / 2] = flush(fp32_sum(level[i], level[i + 1]));
  }
  return flush(fp32_sum(flush(c) == minus_zero ? 0 : flush(c), level[0]));
}

std::uint32_t cdna3_step(Values products, const Value& c, bool has_bytes) {
  for (Value& product : products)
    product.infinite = product.infinite || (!product.nan && Signed(product).log2() >= 128);
  if (const auto special = special_sum(with(products, c))) return *special;
  const int largest = largest_exponent(products);
  std::array<Values, 2> groups;
  for (std::size_t k = 0; k < products.size(); ++k)
    groups.at(has_bytes ? k % 2 : 0).push_back(products[k]);
  const Signed sum = aligned_sum(groups[0], false).floor(largest - 24) +
                     aligned_sum(groups[1], false).floor(largest - 24);
  const int exponent = std::max(largest, exponent_of_c(c));
  Signed total = sum.floor(exponent - 32);
  if (!has_bytes || exponent_of_c(c) >= exponent - 25)
    total = total + Signed(c).floor(exponent - 24);
  return total.floor(std::max(total.log2(), -126) - 31).rounded();
}

std::uint32_t rdna3_step(const Values& products, const Value& c) {
  const Values terms = with(products, c);
  if (std::ranges::all_of(terms, &Value::zero)) return 0;
  int top = far_below;
  for (const Value& term : terms) top = std::max(top, Signed(term).log2());
  const int place = std::max(largest_exponent(products) - 24, top - 26);
  Signed total = Signed(c).cut(place);
  for (const Value& product : products) {
    total = total + Signed(product).cut(place);
    if (product.negative != c.negative) total = total + Signed(Wide(1, place), product.negative);
  }
  // From half a step below the least normal number, 24 bits round up to it.
  if (total.size < Wide(1, -126) - Wide(1, -151)) return 0;
  return total.rounded();
}

std::uint32_t rdna4_step(const Values& products, const Value& c) {
  const auto middle = products.begin() + std::ssize(products) / 2;
  const int place = std::max(largest_exponent(products) - 24, exponent_of_c(c) - 26);
  Signed total = aligned_sum({products.begin(), middle}, true).floor(place) +
                 aligned_sum({middle, products.end()}, true).floor(place);
  if (c.magnitude() >= Wide(1, place) || place <= -126) total = total + Signed(c).floor(place);
  return total.rounded() == minus_zero ? 0 : total.rounded();
}

std::uint32_t block_step(const Unit& unit, const Codes& a, const Codes& b, std::uint32_t c_code) {
  const std::string& family = unit.amd_family;
  const bool has_bytes = layout_of(unit.a).width == 8;
  const auto operand = [&](std::uint32_t code, const std::string& format) {
    Value value = read(code, format);
    const bool flushes = family == "cdna2" || (family == "rdna3" && format != "fp16");
    if (flushes && Signed(value).log2() < layout_of(format).emin) value.integer = 0;
    if (family == "cdna2" && value.zero()) value.negative = false;
    return value;
  };
  const Value c = operand(c_code, "fp32");
  Values products;
  bool has_nan_operand = false;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const auto [x, y] = std::pair(operand(a[k], unit.a), operand(b[k], unit.b));
    has_nan_operand = has_nan_operand || x.nan || y.nan;
    products.push_back(times(x, y));
  }

  if (family == "cdna2") return cdna2_step(products, c_code);
  if (family == "cdna3") return cdna3_step(products, c, has_bytes);
  const auto special = special_sum(with(products, c));
  if (family == "cdna1") {
    Signed sum(c);
    for (const Value& product : products) sum = sum + Signed(product);
    return special.value_or(sum.rounded());
  }
  if (has_nan_operand) return 0xFFC00A3D;
  if (c.nan && special_sum(products) != default_nan) return c_code | 0x00400000;
  if (special) return special == default_nan && has_bytes ? 0xFFC00A3D : *special;
  return family == "rdna3" ? rdna3_step(products, c) : rdna4_step(products, c);
}

}  // namespace

Unit amd_unit_of(const std::string& preset, const std::string& a, const std::string& b) {
  const std::map<std::string, std::map<std::string, int>> blocks{
      {"cdna1", {{"fp16", 4}, {"bf16", 2}}},
      {"cdna2", {{"fp16", 4}, {"bf16", 4}}},
      {"cdna2_legacy_bf16", {{"bf16", 2}}},
      {"cdna3", {{"fp16", 8}, {"bf16", 8}, {"tf32", 4}, {"e4m3fnuz", 16}, {"e5m2fnuz", 16}}},
      {"rdna3", {{"fp16", 2}, {"bf16", 2}}},
      {"rdna4", {{"fp16", 4}, {"bf16", 4}, {"e4m3", 8}, {"e5m2", 8}}}};
  return {.a = a, .b = b, .block = blocks.at(preset).at(a), .amd_family = preset.substr(0, 5)};
}

std::uint32_t amd_chain(const Unit& unit, const Codes& a, const Codes& b, std::uint32_t c) {
  for (std::size_t begin = 0; begin < a.size(); begin += unit.block) {
    Codes x(unit.block);
    Codes y(unit.block);
    for (std::size_t k = begin; k < std::min(begin + unit.block, a.size()); ++k) {
      x[k - begin] = a[k];
      y[k - begin] = b[k];
    }
    c = block_step(unit, x, y, c);
  }
  return c;
}

std::uint32_t amd_epilogue(std::uint32_t accumulator, std::uint32_t scale_a, std::uint32_t scale_b,
                           bool in_turn, std::optional<std::uint32_t> bias,
                           std::uint32_t scale_result, const std::string& output) {
  const auto product = [](std::uint32_t x, std::uint32_t y) {
    return in_fp32(times(read(x, "fp32"), read(y, "fp32")));
  };
  std::uint32_t y = in_turn ? product(product(accumulator, scale_a), scale_b)
                            : product(accumulator, product(scale_a, scale_b));
  if (bias) y = fp32_sum(y, *bias);
  if (output == "fp32") return read(accumulator, "fp32").nan ? accumulator : y;
  const Layout& layout = layout_of(output);
  if (layout.width == 8) y = product(y, scale_result);
  const Value value = read(y, "fp32");
  if (!value.infinite || layout.width > 8) return cast(y, output);
  return layout.first_special | (value.negative ? 0x80 : 0);
}

}  // namespace model
