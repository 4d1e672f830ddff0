#include "numerics/step.h"

#include <optional>

namespace mmaemu::detail {
namespace {

/// E: the largest exponent of the terms that are not zero, and the floor.
int block_exponent(const Number& c, std::span<const Number> products, int floor) {
  int exponent = c.is_zero() ? floor : std::max(floor, c.exponent);
  for (const Number& product : products) {
    if (product.has_exponent()) exponent = std::max(exponent, product.exponent);
  }
  return exponent;
}

TraceTerm trace_term(const Number& term, std::optional<int> last_place) {
  TraceTerm traced{{to_double(term), to_double(term)}};
  if (term.has_exponent()) traced.exponent = term.exponent;
  if (!last_place) return traced;
  traced.kept = to_double(from_units(units_of(term, *last_place), *last_place));
  traced.rounding = Rounding::cut;
  traced.last_place = last_place;
  return traced;
}

}  // namespace

std::uint32_t step(const Unit& unit, const FormatInfo& accumulator,
                   std::span<const Number> products, std::uint32_t c, TraceStep* trace) {
  const bool is_fp16 = accumulator.format == Format::fp16;
  const Number c_term = unpack(c, accumulator);

  Number sum;
  std::optional<int> last_place;
  if (const auto special = non_finite_sum(c_term, products)) {
    sum = *special;
  } else {
    const int floor = is_fp16 ? unit.fp16_floor.value_or(unit.floor) : unit.floor;
    last_place = block_exponent(c_term, products, floor) - unit.term_bits;
    std::int64_t units = units_of(c_term, *last_place);
    for (const Number& product : products) units += units_of(product, *last_place);
    sum = from_units(units, *last_place);
  }

  // An fp32 accumulator holds the cut sum exactly, so for it the rounding only finds overflow.
  std::uint32_t code = round_to_nearest(
      is_fp16 ? sum : cut_to_precision(sum, unit.result_bits, accumulator.min_exponent()),
      accumulator);
  if (code == accumulator.sign_bit()) code = 0;

  if (trace != nullptr) {
    trace->terms = {trace_term(c_term, last_place)};

    for (const Number& term : products) trace->terms.push_back(trace_term(term, last_place));
    if (last_place) trace->exponent = *last_place + unit.term_bits;
    trace->sum = to_double(sum);
    trace->result = decode(code, accumulator.format);
    trace->code = code;
  }
  return code;
}

}  // namespace mmaemu::detail
