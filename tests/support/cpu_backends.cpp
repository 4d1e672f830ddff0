#include "kernel/cpu_kernels.h"
#include "mmaemu/gemm.h"
#include "support/backends.h"

std::vector<std::string> testing::backends_for(const mmaemu::Plan& plan) {
  const bool is_tuned = mmaemu::detail::cpu_kernel_for(plan) != nullptr;
  std::vector<std::string> names;
  for (const mmaemu::BackendStatus& backend : mmaemu::backends()) {
    if (backend.available && (is_tuned || backend.name == "reference"))
      names.push_back(backend.name);
  }
  return names;
}

std::string testing::run_backend(const std::string& backend, const mmaemu::Plan& plan,
                                 const mmaemu::Matrix& a, const mmaemu::Matrix& b,
                                 const mmaemu::Extras& extras, std::span<std::byte> out) {
  return run_gemm(plan, a, b, extras, out, {.backend = backend}).backend;
}
