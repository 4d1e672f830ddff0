// The GPU's services in a build that had no CUDA headers.
#include "cuda/services.h"

namespace mmaemu {
namespace {

constexpr const char* left_out =
    "this build has no CUDA backend: it was made without CUDA's headers";

[[noreturn]] void refuse() { throw NoGpuError(left_out); }

}  // namespace

std::vector<BackendStatus> cuda_backends(int) { return {{"cuda", false, left_out}}; }
std::vector<KernelVerdict> selftest_cuda(const VerdictListener&) { refuse(); }

namespace cuda {

Choice choose_backend(const std::string&, const Plan&, int, std::int64_t) { refuse(); }
std::string likely_backend(const Plan&) { refuse(); }
RunReport run_from_host(std::span<const detail::Gemm>, const RunOptions&) { refuse(); }
RunReport run_on_device(std::span<const detail::Gemm>, const DeviceExecution&) { refuse(); }
std::vector<CompiledKernel> compile_kernels(int, const RunOptions&) { refuse(); }
std::string expected_kernel(const GpuReport&, Format) { refuse(); }
Device present_device(int, bool) { refuse(); }
std::vector<Device> listed_gpus() { refuse(); }
std::string nvrtc_version() { refuse(); }
std::string cublaslt_version() { refuse(); }
std::string cublaslt_version_if_any() { return ""; }
std::optional<Algorithm> ask_cublaslt(const Shape&, const Setting&, int, int) { refuse(); }
void add_libraries(ProbeReport&) {}
CublasResult run_cublaslt(const CublasCall&) { refuse(); }
ProbeReport survey(const ProbeOptions&) { refuse(); }
double time_peer_atomics(int, int) { refuse(); }

}  // namespace cuda
}  // namespace mmaemu
