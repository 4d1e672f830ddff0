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
  std::string backend = "auto";  ///< as in RunOptions. What its kernels lack runs on the reference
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

/// The longest row that can be traced.
inline constexpr std::int64_t max_trace_length = 1 << 20;

/// The steps by which dot() computes d[row].
std::vector<TraceStep> trace_dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
                                 std::int64_t row, const DotOptions& options);

}  // namespace mmaemu
