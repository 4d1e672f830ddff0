#include <fmt/format.h>

#include <cstdio>

#include "cli/commands.h"
#include "cli/console.h"
#include "mmaemu/cuda.h"

namespace mmaemu::cli {

ExitCode selftest_command(bool json) {
  std::string unavailable;
  ExitCode code = nothing_to_test;
  Json kernels = Json::array();
  selftest(true, [&](const KernelVerdict& verdict) {
    const auto& [device, backend, variant, outcome, reason] = verdict;
    if (outcome == Outcome::failed) code = refused;
    if (outcome == Outcome::passed && device >= 0 && code != refused) code = fine;
    if (backend == "cuda") {
      unavailable = reason;
      return;
    }
    kernels.push_back({{"device", device < 0 ? Json() : Json(device)},
                       {"backend", backend},
                       {"variant", variant},
                       {"outcome", name(outcome)},
                       {"reason", reason}});
    const std::string place = device < 0 ? "" : fmt::format(" on GPU {}, {}", device, variant);
    if (!json) print_field(name(outcome), backend + place + (reason.empty() ? "" : ": " + reason));
    // If the next kernel hangs, a log shows which it is.
    std::fflush(stdout);
  });
  if (json) {
    print_json({{"kernels", kernels}, {"unavailable", unavailable}});
  } else if (!unavailable.empty()) {
    print_field("no CUDA", unavailable);
  }
  return code;
}

}  // namespace mmaemu::cli
