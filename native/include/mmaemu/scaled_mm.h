// A GEMM on this machine, in one call.
#pragma once

#include <optional>
#include <string>

#include "mmaemu/explain.h"
#include "mmaemu/gemm.h"
#include "mmaemu/matrix.h"
#include "mmaemu/plan.h"

namespace mmaemu {

inline constexpr int max_threads = 1024;

/// How to run. No backend and no number of threads changes a bit.
struct Execution {
  std::string backend;         ///< by default MMAEMU_BACKEND, else "auto"
  std::optional<int> threads;  ///< by default MMAEMU_NUM_THREADS, else the usable cores
  Progress progress;
  int device = 0;  ///< the GPU that may run it; it is also the one that is asked for a split
};

/// For run_gemm(): the defaults applied, and an executor that starts threads.
RunOptions run_options(const Execution& execution = {});

struct GemmResult {
  Matrix output;  ///< [M, N], row-major
  CallPlan call;
  RunReport run;  ///< its warnings are further to the plan's
};

/// a [M, K] times b [K, N]. For a weight stored as [N, K], pass weight.transposed().
/// The options go through with_environment().
GemmResult scaled_mm(const Matrix& a, const Matrix& b, const GemmOptions& options = {},
                     const Execution& execution = {});

/// explain(), with the environment and the backend that scaled_mm() would have. If that is a CUDA
/// kernel, it is compiled and gated.
Explanation explain_scaled_mm(const Problem& problem, const GemmOptions& options = {},
                              const Execution& execution = {});

}  // namespace mmaemu
