// Choosing a backend for a plan.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "kernel/micro_kernel.h"
#include "mmaemu/gemm.h"

namespace mmaemu::detail {

struct BackendChoice {
  std::string name;
  const MicroKernel* kernel;  ///< null for the reference
  std::vector<Warning> warnings;
  const Kernels* target = nullptr;  ///< all that it has
};

/// The reference, and SIMD targets behind their self-checks. Safe to share between threads.
class Backends {
 public:
  explicit Backends(const std::vector<SimdTarget>& targets);

  /// Those of this build.
  static Backends& built_in();

  std::vector<BackendStatus> status();
  BackendChoice choose(const std::string& asked, const Plan& plan);
  /// The same with no `kernel`. `lack` is what no target has, if the work needs any such.
  BackendChoice choose(const std::string& asked, const std::optional<std::string>& lack = {});

 private:
  struct Gated {
    SimdTarget target;
    std::once_flag checked;
    BackendStatus status;
  };
  static const BackendStatus& status_of(Gated& gated);

  std::deque<Gated> targets_;
};

}  // namespace mmaemu::detail
