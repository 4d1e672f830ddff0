#include "mmaemu/cuda.h"

namespace mmaemu {

std::vector<KernelVerdict> selftest(bool with_gpus) {
  std::vector<KernelVerdict> verdicts;
  for (const BackendStatus& backend : backends()) {
    if (backend.name != "reference")
      verdicts.push_back({-1, backend.name, "", backend.self_check, backend.reason});
  }
  if (!with_gpus) return verdicts;
  try {
    for (KernelVerdict& verdict : selftest_cuda()) verdicts.push_back(std::move(verdict));
  } catch (const NoGpuError& error) {
    verdicts.push_back({0, "cuda", "", Outcome::skipped, error.cause()});
  } catch (const BackendUnavailableError& error) {
    verdicts.push_back({0, "cuda", "", Outcome::failed, error.cause()});
  }
  return verdicts;
}

}  // namespace mmaemu
