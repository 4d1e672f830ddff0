// Dot products as one chain of instructions computes them, with a trace of every step.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "mmaemu/catalog.h"
#include "mmaemu/error.h"
#include "mmaemu/matrix.h"
#include "mmaemu/preset.h"
#include "mmaemu/recipe.h"

namespace mmaemu {

/// At most one of preset, profile and gpu is given. With none, the preset is "hopper".
struct DotOptions {
  std::string preset;                 ///< as parse_preset() takes it
  Format accumulator = Format::fp32;  ///< fp32 or fp16
  std::string profile;                ///< stands for its preset
  std::string gpu;                    ///< likewise
  std::shared_ptr<const Catalog> catalog;
  /// For the recipes whose instructions take scales: mx, nvfp4 and mxf4. Both are [rows, blocks].
  std::optional<Matrix> block_scales_a;
  std::optional<Matrix> block_scales_b;
  std::optional<Recipe> recipe;  ///< by default, the one that the scales select
};

struct DotResult {
  Matrix d;  ///< [1, rows], in the accumulator's format
  std::string preset;
  Unit unit;
  Maturity maturity;
  std::string evidence;
  std::vector<Warning> warnings;
  std::vector<std::string> notes;
};

/// d[i] is the chain over row i of a and b ([rows, K]), from c[i]. c is a row or a column in the
/// accumulator's format; without it, chains start from +0.
DotResult dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
              const DotOptions& options);

/// A product, or c, as a step aligns it. All values are exact.
struct TraceTerm {
  std::optional<std::int64_t> k;  ///< none for c; the first, for the sum of a unit's group
  double value = 0;
  std::optional<int> exponent;  ///< none for zero, NaN and Inf
  double kept = 0;              ///< value - kept is lost to the alignment
};

struct TraceStep {
  std::vector<TraceTerm> terms;  ///< c, then the products
  std::optional<int> exponent;   ///< E; none if a term is NaN or Inf
  double sum = 0;                ///< of the kept terms
  double result = 0;             ///< the sum, cut or rounded to the accumulator
  std::optional<double> late_c;  ///< added to the result after this step, with one rounding
  std::uint32_t code = 0;        ///< the accumulator after this step
};

/// The longest row that can be traced.
inline constexpr std::int64_t max_trace_length = 1 << 20;

/// The steps by which dot() computes d[row].
std::vector<TraceStep> trace_dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
                                 std::int64_t row, const DotOptions& options);

}  // namespace mmaemu
