#include "cli/trace_report.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "numerics/matrices.h"

namespace mmaemu::cli {
namespace {

/// The term's bits, lined up under 2^E, with a bar where the step cuts: "+ 1.0110|01".
std::string aligned_bits(double value, int exponent, int term_bits) {
  constexpr int most_lost_bits = 24;
  std::string text = value < 0 ? "-" : "+";
  double rest = std::abs(value);
  for (int place = 1; place >= -term_bits || rest != 0; --place) {
    if (place == -1) text += '.';
    if (place == -term_bits - 1) text += '|';
    if (place < -term_bits - most_lost_bits) return text + "...";
    const double weight = std::ldexp(1.0, exponent + place);
    text += rest >= weight ? '1' : '0';
    if (rest >= weight) rest -= weight;
  }
  return text;
}

void print_term(const TraceTerm& term, const TraceStep& step, const Unit& unit) {
  const std::string label = term.k ? fmt::format("k={}", *term.k) : "c";
  std::string line = fmt::format("    {:<8}{:>24}", label, term.value);
  if (step.exponent) {
    line += "  " + aligned_bits(term.value, *step.exponent, unit.term_bits);
    if (term.kept != term.value) line += fmt::format("  lost {}", term.value - term.kept);
  }
  print(line);
}

/// "floored at 2^-3, lost 0.0625"
std::string treatment_of(const TraceValue& traced) {
  constexpr std::array verbs{"", "cut", "floored", "rounded", "taken as zero"};
  std::string text = verbs.at(static_cast<std::size_t>(traced.rounding));
  if (traced.last_place) text += fmt::format(" at 2^{}", *traced.last_place);
  if (std::isinf(traced.kept) && std::isfinite(traced.value)) return "overflows";
  if (traced.kept == traced.value || std::isnan(traced.value)) return traced.last_place ? text : "";
  return fmt::format("{}, lost {}", text, traced.value - traced.kept);
}

void print_line(std::string_view label, double value, std::string_view remark = {}) {
  const std::string line = fmt::format("    {:<22}{:>24}", label, value);
  print(remark.empty() ? line : fmt::format("{}  {}", line, remark));
}

/// Each value has its own last place, so words tell what bits in columns do for NVIDIA. The terms
/// of a part come just before it.
void print_amd_step(const TraceStep& step, int number) {
  print(fmt::format("  step {}{}", number, step.exponent ? "" : ": its sum is NaN or Inf"));
  const auto print_terms = [&](std::optional<int> part) {
    for (const TraceTerm& term : step.terms) {
      if (term.part != part || term.value == 0) continue;
      print_line(fmt::format("{}{}", part ? "  " : "", term.k ? fmt::format("k={}", *term.k) : "c"),
                 term.value, treatment_of(term));
    }
  };
  print_terms(std::nullopt);
  for (int index = 0; index < std::ssize(step.parts); ++index) {
    print_terms(index);
    print_line(step.parts[index].name, step.parts[index].value, treatment_of(step.parts[index]));
  }
  print_line("sum", step.sum, treatment_of({step.sum, step.result, Rounding::nearest}));
  print_line("result", step.result, hex(step.code, Format::fp32));
}

}  // namespace

void print_trace(std::span<const TraceStep> steps, const Unit& unit, Format accumulator) {
  int number = 0;
  for (const TraceStep& step : steps) {
    if (unit.is_amd()) {
      print_amd_step(step, number++);
      continue;
    }
    print(step.exponent ? fmt::format("  step {}: E = {}, so terms are cut to multiples of 2^{}",
                                      number, *step.exponent, *step.exponent - unit.term_bits)
                        : fmt::format("  step {}: a term is NaN or Inf", number));
    ++number;
    for (const TraceTerm& term : step.terms) {
      if (term.value != 0) print_term(term, step, unit);
    }
    print(fmt::format("    {:<8}{:>24}", "sum", step.sum));
    if (step.result != step.sum && step.exponent) {
      print(fmt::format("    {:<8}{:>24}  lost {}", accumulator == Format::fp16 ? "rounded" : "cut",
                        step.result, step.sum - step.result));
    }
    if (const auto c = step.late_c) print(fmt::format("    {:<8}{:>24}", "late c", *c));
    print(fmt::format("    {:<8}{:>24}  {}", "result", decode(step.code, accumulator),
                      hex(step.code, accumulator)));
  }
}

}  // namespace mmaemu::cli
