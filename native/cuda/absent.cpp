// The GPU's services in a build that had no CUDA headers.
#include "cuda/services.h"

namespace mmaemu {
namespace {

constexpr const char* left_out =
    "this build has no CUDA backend: it was made without CUDA's headers";

[[noreturn]] void refuse() { throw NoGpuError(left_out); }

}  // namespace

RunReport run_gemm_on_device(const Plan&, const Matrix&, const Matrix&, const Extras&, void*,
                             const DeviceExecution&) {
  refuse();
}
std::vector<BackendStatus> cuda_backends() { return {{"cuda", false, left_out}}; }
std::vector<KernelVerdict> selftest_cuda() { refuse(); }

namespace cuda {

Choice choose_backend(const std::string&, const Plan&) { refuse(); }
RunReport run_from_host(const detail::Gemm&, const std::string&, const Progress&) { refuse(); }
std::string expected_kernel(const GpuReport&) { refuse(); }
Device present_device(bool) { refuse(); }
std::string cublaslt_version() { refuse(); }
std::optional<Algorithm> ask_cublaslt(const Shape&, const Setting&, int) { refuse(); }
CublasResult run_cublaslt(const CublasCall&) { refuse(); }
ProbeReport survey(const ProbeOptions&) { refuse(); }
double time_peer_atomics(int, int) { refuse(); }

}  // namespace cuda
}  // namespace mmaemu
