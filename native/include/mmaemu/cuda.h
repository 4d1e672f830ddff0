// The CUDA backends, on data that is already on a GPU. scaled_mm() takes data on the host.
// The driver and NVRTC are loaded when they are first needed. See docs/gpu.md.
#pragma once

#include <string>
#include <vector>

#include "mmaemu/gemm.h"
#include "mmaemu/operand.h"

namespace mmaemu {

/// The BackendUnavailableError of a machine, or a build, that has no GPU to use at all.
class NoGpuError : public BackendUnavailableError {
 public:
  using BackendUnavailableError::BackendUnavailableError;
};

struct DeviceExecution {
  std::string backend = "auto";  ///< "auto", "cuda", or one kernel such as "cuda:tiled"
  int device = 0;                ///< its primary context is used
  void* stream = nullptr;        ///< a CUstream or cudaStream_t of that context
  DeviceScales scales;
  /// tf32 operands may hold any fp32 values, which the kernel rounds. cuBLAS's way is `away`.
  Tf32Rounding tf32_rounding = Tf32Rounding::cut;
};

/// Queues a [M, K] times b [K, N] on the stream, and does not wait for it. The operands' data and
/// `out`, which gets output_bytes(plan) in row-major order, are device pointers aligned to their
/// elements. Only a process's first use of a kernel can wait or allocate.
RunReport run_gemm_on_device(const Plan& plan, const Matrix& a, const Matrix& b, void* out,
                             const DeviceExecution& execution = {});

/// The same for a plan that has extras, which are on the device too. Positions are not checked
/// there.
RunReport run_gemm_on_device(const Plan& plan, const Matrix& a, const Matrix& b,
                             const Extras& extras, void* out,
                             const DeviceExecution& execution = {});

/// "cuda" and, if there is a GPU, each kernel on that one. Runs no gate.
std::vector<BackendStatus> cuda_backends(int device = 0);

struct KernelVerdict {
  int device;  ///< -1 for the CPU
  std::string backend;
  std::string variant;  ///< such as "blocks of 32, 128 x 64"
  Outcome outcome;
  std::string reason;  ///< unless it passed
};

/// Is given each verdict as soon as it is known.
using VerdictListener = std::function<void(const KernelVerdict&)>;

/// Runs every kernel's gate on every GPU afresh, and keeps the verdicts. Throws NoGpuError.
std::vector<KernelVerdict> selftest_cuda(const VerdictListener& listener = {});

/// The verdicts of the CPU's targets, and then those of selftest_cuda(). If that cannot begin, they
/// are one for "cuda", which is skipped where there is no GPU and has failed otherwise.
std::vector<KernelVerdict> selftest(bool with_gpus = true, const VerdictListener& listener = {});

}  // namespace mmaemu
