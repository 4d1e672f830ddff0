#include "support/wide_model.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <stdexcept>

#include "support/wide_numbers.h"

namespace model {
namespace {

/// Adds the terms without their bits below `term_place`. With `result_bits`, the sum is cut too.
std::uint32_t add_up(const std::vector<Value>& terms, int term_place, int result_bits,
                     const std::string& format) {
  std::array<Wide, 2> sums;
  std::array<bool, 2> infinities{};
  bool nan = false;
  for (const Value& term : terms) {
    const int side = term.negative ? 1 : 0;
    nan = nan || term.nan;
    infinities[side] = infinities[side] || term.infinite;
    sums[side] = sums[side] + term.magnitude().without_bits_below(term_place);
  }
  if (nan || infinities[0] || infinities[1]) {
    return write({nan || (infinities[0] && infinities[1]), true, infinities[1]}, format);
  }
  const bool negative = sums[1] > sums[0];
  Wide sum = negative ? sums[1] - sums[0] : sums[0] - sums[1];
  if (result_bits != 0 && sum != Wide()) {
    sum = sum.without_bits_below(std::max(sum.log2(), -126) - result_bits);
  }
  const std::uint32_t code = nearest(sum, negative, layout_of(format));
  return code == sign_of(layout_of(format)) ? 0 : code;
}

std::uint32_t add(std::uint32_t x, std::uint32_t y, const std::string& format = "fp32") {
  return add_up({read(x, format), read(y, format)}, -320, 0, format);
}

std::uint32_t step(const Unit& unit, std::vector<Value> terms, std::uint32_t c) {
  terms.push_back(read(c, unit.accumulator));
  int exponent = unit.floor;
  for (const Value& term : terms) {
    if (!term.zero() || term.cancelled) exponent = std::max(exponent, term.exponent);
  }
  return add_up(terms, exponent - unit.term_bits, unit.accumulator == "fp32" ? unit.result_bits : 0,
                unit.accumulator);
}

std::uint32_t partial_sum(const Unit& unit, const Codes& a, const Codes& b, int chunk) {
  if (chunk == 0) return chain(unit, a, b, 0);
  std::uint32_t sum = 0;
  for (std::ptrdiff_t begin = 0; begin < std::ssize(a); begin += chunk) {
    const std::ptrdiff_t end = std::min(begin + chunk, std::ssize(a));
    sum = add(sum, chain(unit, {a.begin() + begin, a.begin() + end},
                         {b.begin() + begin, b.begin() + end}, 0));
  }
  return sum;
}

Value read_scale(std::uint32_t code, const std::string& recipe) {
  if (recipe == "nvfp4") return read(code % 0x80, "e4m3");
  const int exponent = static_cast<int>(code) - 127;
  return {.nan = code == 0xFF, .integer = 1, .last_place = exponent, .exponent = exponent};
}

/// The exact sum of up to 16 products of e2m1, in quarters, times their scales.
Value group_sum(const std::vector<Value>& products, const Value& scale) {
  std::int64_t quarters = 0;
  for (const Value& product : products) {
    const auto size = static_cast<std::int64_t>(product.integer << (product.last_place + 2));
    quarters += product.negative ? -size : size;
  }
  Value sum = times({.negative = quarters < 0,
                     .integer = static_cast<std::uint64_t>(std::abs(quarters)),
                     .last_place = -2},
                    scale);
  sum.cancelled = !scale.zero() && !std::ranges::all_of(products, &Value::zero);
  return sum;
}

}  // namespace

Unit unit_of(const std::string& preset, const std::string& a, const std::string& b,
             const std::string& accumulator) {
  if (preset.starts_with("cdna") || preset.starts_with("rdna")) return amd_unit_of(preset, a, b);
  // block, F, R, floor, floor with an fp16 accumulator; for 8 bits, 16 bits and tf32
  using Cell = std::array<int, 5>;
  const Cell ampere{8, 24, 23, -132, -20};
  const Cell ampere_tf32{4, 24, 23, -132};
  const Cell hopper{16, 25, 23, -133, -21};
  const Cell hopper_tf32{8, 25, 23, -133};
  const Cell blackwell{32, 25, 23, -133, -133};
  const std::map<std::string, std::array<Cell, 3>> table{
      {"volta", {Cell{}, Cell{4, 23, 23, -131, -19}}},
      {"turing", {Cell{}, ampere}},
      {"ampere", {Cell{}, ampere, ampere_tf32}},
      {"ada", {Cell{16, 13, 13, -132, -132}, ampere, ampere_tf32}},
      {"hopper", {Cell{32, 13, 13, -132, -132}, hopper, hopper_tf32}},
      {"blackwell_native", {blackwell, hopper, hopper_tf32}},
      {"b200_mma_sync", {blackwell}},
      {"sm90_mma_sync", {Cell{32, 25, 23, -133, -21}}},
      {"rubin", {blackwell, hopper, hopper_tf32}},
      {"rubin_k64", {Cell{64, 25, 23, -133, -133}, hopper, hopper_tf32}}};
  const Cell cell = table.at(preset).at(layout_of(a).width / 16);
  if (cell[0] == 0) throw std::logic_error(preset + " has no " + a);
  return {a,
          b,
          accumulator,
          cell[0],
          cell[1],
          cell[2],
          cell[accumulator == "fp16" ? 4 : 3],
          preset.ends_with("mma_sync"),
          preset == "sm90_mma_sync"};
}

std::uint32_t chain(const Unit& unit, const Codes& a, const Codes& b, std::uint32_t c) {
  if (!unit.amd_family.empty()) return amd_chain(unit, a, b, c);
  for (std::size_t begin = 0; begin < a.size(); begin += unit.block) {
    std::array<std::vector<Value>, 2> halves;
    for (std::size_t k = begin; k < std::min(begin + unit.block, a.size()); ++k) {
      if (unit.lowered) {
        halves.at(k % 4 / 2).push_back(times(read(a[k], unit.a, -14), read(b[k], unit.b, -14)));
      } else {
        halves[0].push_back(times(read(a[k], unit.a), read(b[k], unit.b)));
      }
    }
    std::uint32_t result = step(unit, halves[0], unit.late_c ? 0 : c);
    if (unit.lowered) result = step(unit, halves[1], result);
    c = unit.late_c ? add(result, c, unit.accumulator) : result;
  }
  return c;
}

std::uint32_t scaled_chain(Unit unit, const std::string& recipe, const Codes& a, const Codes& b,
                           const Codes& scales_a, const Codes& scales_b, std::uint32_t c) {
  const std::size_t group = recipe == "mx" ? 1 : 16;
  const std::size_t span = recipe == "nvfp4" || recipe == "mxf4-16" ? 16 : 32;
  if (group > 1) unit = {unit.a, unit.b, "fp32", 64, 35, 23, -139};
  for (std::size_t begin = 0; begin < a.size(); begin += unit.block) {
    std::vector<Value> terms;
    for (std::size_t first = begin; first < std::min(begin + unit.block, a.size());
         first += group) {
      const Value scale = times(read_scale(scales_a.at(first / span), recipe),
                                read_scale(scales_b.at(first / span), recipe));
      std::vector<Value> products;
      for (std::size_t k = first; k < std::min(first + group, a.size()); ++k) {
        products.push_back(times(read(a[k], unit.a), read(b[k], unit.b)));
      }
      terms.push_back(group > 1 ? group_sum(products, scale) : times(products[0], scale));
    }
    c = step(unit, terms, c);
  }
  return c;
}

std::uint32_t multiply_add(std::uint32_t x, std::uint32_t y, std::uint32_t z) {
  const Value product = times(read(x, "fp32"), read(y, "fp32"));
  const Value addend = read(z, "fp32");
  if (product.zero() && addend.zero()) return product.negative ? z : 0;
  if (addend.zero()) return write(product, "fp32");
  const std::uint32_t sum = add_up({product, addend}, -320, 0, "fp32");
  if (sum != 0 || product.magnitude() == addend.magnitude()) return sum;
  // What underflows keeps its sign.
  return (product.magnitude() > addend.magnitude() ? product : addend).negative ? 0x80000000 : 0;
}

std::uint32_t accumulate(const Unit& unit, const Codes& a, const Codes& b, int chunk, int splits,
                         const std::string& scheme) {
  const int k = static_cast<int>(a.size());
  const int width = scheme == "contiguous" && layout_of(unit.a).width <= 8 ? 128 : 64;
  const int tiles_each = ((k + width - 1) / width + splits - 1) / splits;
  std::vector<Codes> own_a(splits);
  std::vector<Codes> own_b(splits);
  for (int i = 0; i < k; ++i) {
    const int owner = scheme == "contiguous" ? i / width / tiles_each : i / width % splits;
    own_a[owner].push_back(a[i]);
    own_b[owner].push_back(b[i]);
  }
  Codes p(splits);
  for (int s = 0; s < splits; ++s) p[s] = partial_sum(unit, own_a[s], own_b[s], chunk);

  if (scheme != "pairwise" || splits == 1) {
    for (int s = 1; s < splits; ++s) p[0] = add(p[0], p[s]);
    return p[0];
  }
  const int h = splits - splits / 2;
  std::uint32_t total = p.back();
  for (int i = 0; i < h; ++i) total = add(total, i + h < splits - 1 ? add(p[i], p[i + h]) : p[i]);
  return total;
}

std::uint32_t merged(const Unit& unit, const Codes& a, const Codes& b, int splits,
                     const std::string& merge, const std::string& order,
                     const std::string& output) {
  const int k = static_cast<int>(a.size());
  const std::map<std::string, int> tiles{
      {"remainder-first", 64}, {"remainder-first-32", 32}, {"remainder-first-128", 128}};
  const int tile = tiles.contains(order) ? tiles.at(order) : 1;
  const int grain = tile > 1 && k % 64 != 0 ? 8 : 64;
  const int length = ((k + splits - 1) / splits + grain - 1) / grain * grain;
  const auto narrowed = [&](std::uint32_t x) { return widened(cast(x, output), output); };
  std::uint32_t total = 0;
  for (int s = 0; s < splits; ++s) {
    const int size = std::clamp(k - s * length, 0, length);
    std::array<Codes, 2> own_a;
    std::array<Codes, 2> own_b;
    for (int i = 0; i < size; ++i) {
      const int side = order == "sliced" ? i / 32 % 2 : 0;
      own_a.at(side).push_back(a[s * length + i]);
      own_b.at(side).push_back(b[s * length + i]);
      if (i + 1 != size % tile) continue;
      own_a[0].resize(tile);
      own_b[0].resize(tile);
    }
    std::uint32_t p = chain(unit, own_a[0], own_b[0], 0);
    if (order == "sliced") p = add(p, chain(unit, own_a[1], own_b[1], 0));
    if (splits == 1) return p;
    total = add(total, merge == "narrow" ? narrowed(p) : p);
    if (merge == "in-place") total = narrowed(total);
  }
  return total;
}

std::uint32_t widened(std::uint32_t code, const std::string& format) {
  return write(read(code, format), "fp32");
}

std::uint32_t epilogue(std::uint32_t accumulator, std::uint32_t scale_a, std::uint32_t scale_b,
                       std::uint32_t scale_result, const std::string& output) {
  const auto product = [](std::uint32_t x, std::uint32_t y) {
    return times(read(x, "fp32"), read(y, "fp32"));
  };
  const Value scaled = product(accumulator, write(product(scale_a, scale_b), "fp32"));
  std::uint32_t y = scaled.zero() ? 0 : write(scaled, "fp32");
  if (layout_of(output).width == 8) y = write(product(y, scale_result), "fp32");
  return cast(y, output);
}

std::uint32_t cast(std::uint32_t fp32, const std::string& output) {
  return write(read(fp32, "fp32"), output);
}

}  // namespace model
