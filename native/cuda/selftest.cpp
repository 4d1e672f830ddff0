#include "mmaemu/cuda.h"

namespace mmaemu {

std::vector<KernelVerdict> selftest(bool with_gpus, const VerdictListener& listener) {
  std::vector<KernelVerdict> verdicts;
  const auto add = [&](const KernelVerdict& verdict) {
    verdicts.push_back(verdict);
    if (listener) listener(verdict);
  };
  for (const BackendStatus& backend : backends()) {
    if (backend.name != "reference")
      add({-1, backend.name, "", backend.self_check, backend.reason});
  }
  if (!with_gpus) return verdicts;
  try {
    selftest_cuda(add);
  } catch (const NoGpuError& error) {
    add({0, "cuda", "", Outcome::skipped, error.cause()});
  } catch (const BackendUnavailableError& error) {
    add({0, "cuda", "", Outcome::failed, error.cause()});
  }
  return verdicts;
}

}  // namespace mmaemu
