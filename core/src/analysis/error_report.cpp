#include "mmaemu/error_report.h"

#include <algorithm>
#include <cmath>

#include "analysis/exact_sum.h"
#include "kernel/reference.h"
#include "numerics/float_mode.h"
#include "support/random.h"

namespace mmaemu {
namespace {

constexpr std::int64_t most_samples = 256;
constexpr std::int64_t most_products = 1 << 20;

/// One output, after each stage.
struct Stages {
  double exact;
  double quantized;
  double accumulated;
  double cast;
};

double original_value(const Operand& operand, std::int64_t row, std::int64_t column) {
  return operand.original ? operand.original->value(row, column) : operand.codes.value(row, column);
}

Stages follow_output(const detail::Gemm& gemm, const Operand& a, const Operand& b,
                     const GemmOptions& options, const Matrix& out, std::int64_t row,
                     std::int64_t column) {
  detail::ExactSum of_values;
  detail::ExactSum of_codes;
  for (std::int64_t k = 0; k < a.codes.columns; ++k) {
    of_values.add_product(original_value(a, row, k), original_value(b, k, column));
    of_codes.add_product(a.codes.value(row, k), b.codes.value(k, column));
  }
  const double scale = static_cast<double>(options.scale_a) * options.scale_b;
  // A scale that came from quantising is already in the values.
  const double values_scale = (a.scale ? 1.0 : options.scale_a) * (b.scale ? 1.0 : options.scale_b);
  const double accumulated = detail::reference_accumulator(gemm, row, column) * scale;
  return {of_values.value() * values_scale, of_codes.value() * scale, accumulated,
          options.accumulate ? accumulated
                             : out.value(row, column) / gemm.plan->epilogue().result_scale};
}

}  // namespace

ErrorReport error_report(const Operand& a, const Operand& b, const GemmOptions& options,
                         const Matrix& out) {
  const Problem problem{a.codes.rows, b.codes.columns, a.codes.columns, a.codes.format,
                        b.codes.format};
  return error_report(a, b, options, out, plan_gemm(problem, options).plan);
}

ErrorReport error_report(const Operand& a, const Operand& b, const GemmOptions& options,
                         const Matrix& out, const Plan& plan) {
  const Problem& problem = plan.problem();
  const detail::Gemm gemm = detail::bind_operands(plan, a.codes, b.codes);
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
        follow_output(gemm, a, b, options, out, index / problem.n, index % problem.n);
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
