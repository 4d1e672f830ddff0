// The CUDA backends as a whole: running on a GPU's own data, and listing, compiling and testing
// them.
#include <atomic>

#include "cuda/choice.h"
#include "cuda/compiler.h"
#include "cuda/gate.h"
#include "cuda/launch.h"
#include "mmaemu/scaled_mm.h"

namespace mmaemu {

RunReport cuda::run_on_device(std::span<const detail::Gemm> members,
                              const DeviceExecution& execution) {
  if (members.empty()) return {execution.backend};
  const Chosen chosen = choose_kernel(execution.backend, tallest_plan(members), execution.device,
                                      std::ssize(members));
  const OnGpu context(chosen.gpu);
  launch(chosen.gpu, chosen.kernel, members, static_cast<CUstream>(execution.stream),
         execution.tf32_rounding);
  return chosen.report();
}

std::vector<cuda::CompiledKernel> cuda::compile_kernels(int capability, const RunOptions& options) {
  const std::optional<Engine> named = parse_engine(options.backend);
  if (const auto lack = gpu_lacks(named.value_or(Engine::plain), capability))
    throw BackendUnavailableError(*lack);
  std::vector<const Kernel*> kernels;
  for (const Kernel& kernel : all_kernels()) {
    if (kernel.engine == named.value_or(kernel.engine) && !gpu_lacks(kernel.engine, capability))
      kernels.push_back(&kernel);
  }

  std::vector<CompiledKernel> compiled(kernels.size());
  std::vector<std::exception_ptr> failures(kernels.size());
  std::atomic<std::size_t> next = 0;
  options.executor(std::min(options.workers, static_cast<int>(kernels.size())), [&](int worker) {
    for (std::size_t i = next++; i < kernels.size(); i = next++) {
      try {
        if (worker == 0 && options.progress)
          options.progress(static_cast<double>(i) / static_cast<double>(kernels.size()));
        compiled[i] = {std::string(name(kernels[i]->engine)), kernels[i]->variant(),
                       compile(kernels[i]->source, capability).size()};
      } catch (...) {
        failures[i] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  return compiled;
}

std::vector<BackendStatus> cuda_backends(int device) {
  using namespace cuda;
  try {
    const int capability = PresentGpu::at(device).facts.capability;
    nvrtc_version();
    std::vector<BackendStatus> all;
    const auto add = [&](std::string_view backend, Engine engine) {
      const auto reason = why_not_offered(engine, capability);
      all.push_back({std::string(backend), !reason, reason.value_or("")});
    };
    add("cuda", Engine::plain);
    for (const Engine engine : fastest_first) add(name(engine), engine);
    return all;
  } catch (const BackendUnavailableError& error) {
    return {{"cuda", false, error.cause()}};
  }
}

std::vector<KernelVerdict> selftest_cuda(const VerdictListener& listener) {
  using namespace cuda;
  std::vector<KernelVerdict> verdicts;
  for (int device = 0; device < PresentGpu::count(); ++device) {
    const PresentGpu& gpu = PresentGpu::at(device);
    nvrtc_version();  // Without NVRTC, one error stands for all the kernels.
    // On all cores. Each gate then finds its kernel in the cache, or meets the failure itself.
    try {
      compile_kernels(gpu.facts.capability, run_options({"cuda"}));
    } catch (const BackendUnavailableError&) {  // NOLINT(bugprone-empty-catch)
    }
    for (const Kernel& kernel : all_kernels()) {
      auto lack = gpu_lacks(kernel.engine, gpu.facts.capability);
      if (kernel.shared_bytes > gpu.facts.shared_per_block)
        lack = "its tile does not fit in shared memory";
      verdicts.push_back({device, std::string(name(kernel.engine)), kernel.variant(),
                          lack ? Outcome::skipped : Outcome::passed, lack.value_or("")});
      try {
        if (!lack) pass_gate(gpu, kernel, true);
      } catch (const BackendUnavailableError& error) {
        verdicts.back().outcome = Outcome::failed;
        verdicts.back().reason = error.cause();
      }
      if (listener) listener(verdicts.back());
    }
  }
  return verdicts;
}

}  // namespace mmaemu
