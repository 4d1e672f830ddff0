// How far a GEMM's output is from the exact product, and which stage is to blame.
#pragma once

#include "mmaemu/matrix.h"
#include "mmaemu/operand.h"
#include "mmaemu/plan.h"

namespace mmaemu {

/// Each error is the root mean square of what its stage adds, over a sample of outputs, divided by
/// that of the exact product.
struct ErrorReport {
  int samples = 0;
  int non_finite = 0;       ///< further samples, left out for being NaN or Inf at some stage
  double quantizing = 0;    ///< the exact product of the codes, against that of the values
  double accumulating = 0;  ///< the accumulator, against the exact product of the codes
  double casting = 0;       ///< the output, against the accumulator times the scales
  double total = 0;
};

/// For `out`, which `plan` gave for a [M, K] times b [K, N] under `options`. The scales of
/// quantised operands must be among the options. The sample is every output of a small problem,
/// else seeded.
ErrorReport error_report(const Operand& a, const Operand& b, const GemmOptions& options,
                         const Matrix& out, const Plan& plan);

}  // namespace mmaemu
