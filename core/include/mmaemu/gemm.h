// Running a plan. Every backend gives the same bits, for any number of workers.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "mmaemu/error.h"
#include "mmaemu/matrix.h"
#include "mmaemu/plan.h"

namespace mmaemu {

/// Of a kernel's check against the reference. It is skipped where the machine cannot run it.
enum class Outcome { passed, failed, skipped };

std::string_view name(Outcome outcome);

struct BackendStatus {
  std::string name;  ///< "reference", or a target of the cpu backend such as "cpu:avx2"
  bool available;
  std::string reason;  ///< why it is not available
  Outcome self_check = Outcome::skipped;
};

/// Every backend of this build, fastest first. Runs the self-checks that have not run yet.
std::vector<BackendStatus> backends();

/// Calls work(0) on the calling thread and work(1) to work(count - 1) on others, and waits for
/// them. Only work(0) is required: workers share one queue. `work` does not throw.
using Executor = std::function<void(int count, const std::function<void(int)>& work)>;

/// Gets the finished fraction, on the calling thread. Returning false throws CancelledError.
using Progress = std::function<bool(double fraction)>;

struct RunOptions {
  std::string backend = "auto";  ///< "auto", "cpu", or a name from backends()
  int workers = 1;               ///< an upper bound: small problems use fewer
  Executor executor;             ///< without one, the call runs on the calling thread
  Progress progress;
  int device = 0;  ///< the GPU, for the native library's CUDA backends
};

struct RunReport {
  std::string backend;  ///< the one that ran
  int workers = 1;
  std::vector<Warning> warnings;
};

/// The size of a plan's output. Throws InvalidArgumentError if no address space could hold it.
std::size_t output_bytes(const Plan& plan);

/// Writes a [M, K] times b [K, N] to `out`, row-major, in the format of the plan's epilogue.
/// The caller's rounding and flush modes have no effect, and are kept.
RunReport run_gemm(const Plan& plan, const Matrix& a, const Matrix& b, std::span<std::byte> out,
                   const RunOptions& options = {});

/// The same for a plan that has extras. They need not be the very ones that it was made with.
RunReport run_gemm(const Plan& plan, const Matrix& a, const Matrix& b, const Extras& extras,
                   std::span<std::byte> out, const RunOptions& options = {});

/// What run_gemm() takes for one product.
struct GemmCall {
  const Plan& plan;
  Matrix a;
  Matrix b;
  std::span<std::byte> out;
  Extras extras;
};

/// Runs several, as the members of a batch or the experts of a layer, over one queue of work. Their
/// plans and shapes may differ. Each gets the bits that it would get alone.
std::vector<RunReport> run_gemms(std::span<const GemmCall> calls, const RunOptions& options = {});

}  // namespace mmaemu
