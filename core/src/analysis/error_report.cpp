#include "mmaemu/error_report.h"

#include <algorithm>
#include <cmath>

#include "analysis/exact_sum.h"
#include "kernel/reference.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "support/random.h"

namespace mmaemu {
namespace {

using detail::Side;

constexpr std::int64_t most_samples = 256;
constexpr std::int64_t most_products = 1 << 20;

/// One output, after each stage.
struct Stages {
  double exact;
  double quantized;
  double accumulated;
  double cast;
};

/// Before any rounding or compression, with every scale. `operand` is [lines, K].
double original_value(const detail::Gemm& gemm, Side side, const Operand& operand,
                      std::int64_t line, std::int64_t k) {
  if (!operand.original) return gemm.scaled_value(side, line, k);
  // Scales that came from quantising are already in the values.
  return operand.original->value(line, k) * (operand.scales ? 1 : gemm.block_scale(side, line, k));
}

Stages follow_output(const detail::Gemm& gemm, const Operand& a, const Operand& b,
                     const GemmOptions& options, const Matrix& out, std::int64_t row,
                     std::int64_t column) {
  detail::ExactSum of_values;
  detail::ExactSum of_codes;
  for (std::int64_t k = 0; k < gemm.plan->problem().k; ++k) {
    const bool is_stored = gemm.code(Side::a, row, k).has_value();
    const double a_value = original_value(gemm, Side::a, a, row, k);
    if (is_stored || a_value != 0)
      of_values.add_product(a_value, original_value(gemm, Side::b, b, column, k));
    if (is_stored)
      of_codes.add_product(gemm.scaled_value(Side::a, row, k),
                           gemm.scaled_value(Side::b, column, k));
  }
  const Extras& extras = options.extras;
  const double x =
      extras.row_scales ? detail::element_of(*extras.row_scales, row) : options.scale_a;
  const double w =
      extras.column_scales ? detail::element_of(*extras.column_scales, column) : options.scale_b;
  const double values_scale = (a.scale || (a.scales && extras.row_scales) ? 1 : x) *
                              (b.scale || (b.scales && extras.column_scales) ? 1 : w);
  const double bias = gemm.bias(column);
  const double offset = gemm.extras.c ? gemm.start(row, column) * x * w + bias : bias;
  const double accumulated = detail::reference_accumulator(gemm, row, column) * (x * w) + bias;
  return {of_values.value() * values_scale + offset, of_codes.value() * (x * w) + offset,
          accumulated,
          options.accumulate ? accumulated
                             : out.value(row, column) / gemm.plan->epilogue().result_scale};
}

}  // namespace

ErrorReport error_report(const Operand& a, const Operand& b, const GemmOptions& options,
                         const Matrix& out, const Plan& plan) {
  const Problem& problem = plan.problem();
  const detail::Gemm gemm = detail::bind_host_operands(plan, a.codes, b.codes, options.extras);
  const Operand b_lines = b.transposed();
  if (out.rows != problem.m || out.columns != problem.n) {
    throw InvalidArgumentError("the output does not have the product's shape");
  }

  const detail::DefaultFloatMode float_mode;
  const std::int64_t outputs = problem.m * problem.n;
  const std::int64_t samples =
      std::min(outputs, std::clamp<std::int64_t>(most_products / (problem.k + 1), 1, most_samples));
  detail::Random random(0);
  ErrorReport report;
  double norm = 0;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::int64_t index =
        samples == outputs ? sample : static_cast<std::int64_t>(random.next() >> 1) % outputs;
    const auto [exact, quantized, accumulated, cast] =
        follow_output(gemm, a, b_lines, options, out, index / problem.n, index % problem.n);
    if (!std::isfinite(exact + quantized + accumulated + cast)) {
      ++report.non_finite;
      continue;
    }
    ++report.samples;
    norm = std::hypot(norm, exact);
    report.quantizing = std::hypot(report.quantizing, quantized - exact);
    report.accumulating = std::hypot(report.accumulating, accumulated - quantized);
    report.casting = std::hypot(report.casting, cast - accumulated);
    report.total = std::hypot(report.total, cast - exact);
  }
  for (double* error : {&report.quantizing, &report.accumulating, &report.casting, &report.total}) {
    if (*error != 0) *error /= norm;
  }
  return report;
}

}  // namespace mmaemu
