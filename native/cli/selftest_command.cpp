#include <fmt/format.h>

#include <array>

#include "cli/commands.h"
#include "cli/console.h"
#include "mmaemu/cuda.h"

namespace mmaemu::cli {

ExitCode selftest_command(bool json) {
  std::vector<KernelVerdict> verdicts;
  for (const auto& [backend, available, reason] : backends()) {
    if (backend == "reference") continue;
    const auto otherwise =
        reason.starts_with("it failed") ? KernelVerdict::failed : KernelVerdict::skipped;
    verdicts.push_back({-1, backend, "", available ? KernelVerdict::passed : otherwise, reason});
  }
  std::string unavailable;
  ExitCode code = fine;
  try {
    const std::vector<KernelVerdict> on_gpus = selftest_cuda();
    verdicts.insert(verdicts.end(), on_gpus.begin(), on_gpus.end());
    if (std::ranges::count(on_gpus, KernelVerdict::skipped, &KernelVerdict::outcome) ==
        std::ssize(on_gpus))
      code = nothing_to_test;
  } catch (const BackendUnavailableError& error) {
    unavailable = error.cause();
    code = dynamic_cast<const NoGpuError*>(&error) != nullptr ? nothing_to_test : refused;
  }

  constexpr std::array outcomes{"passed", "failed", "skipped"};
  Json kernels = Json::array();
  for (const auto& [device, backend, variant, outcome, reason] : verdicts) {
    if (outcome == KernelVerdict::failed) code = refused;
    kernels.push_back({{"device", device < 0 ? Json() : Json(device)},
                       {"backend", backend},
                       {"variant", variant},
                       {"outcome", outcomes.at(outcome)},
                       {"reason", reason}});
    const std::string place = device < 0 ? "" : fmt::format(" on GPU {}, {}", device, variant);
    if (!json)
      print_field(outcomes.at(outcome), backend + place + (reason.empty() ? "" : ": " + reason));
  }
  if (json) {
    print_json({{"kernels", kernels}, {"unavailable", unavailable}});
  } else if (!unavailable.empty()) {
    print_field("no CUDA", unavailable);
  }
  return code;
}

}  // namespace mmaemu::cli
