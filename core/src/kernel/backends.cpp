#include "kernel/backends.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernel/self_check.h"
#include "kernel/suitability.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {

Backends::Backends(const std::vector<SimdTarget>& targets) {
  for (const SimdTarget& target : targets) targets_.emplace_back().target = target;
}

Backends& Backends::built_in() {
  static Backends backends(simd_targets());
  return backends;
}

const std::string& Backends::problem_of(Gated& gated) {
  std::call_once(gated.checked, [&] {
    if (gated.target.kernels == nullptr) {
      gated.problem = "this processor lacks its instructions";
    } else if (const auto failure = self_check(*gated.target.kernels)) {
      gated.problem = "it failed its self-check: " + *failure;
    }
  });
  return gated.problem;
}

std::vector<BackendStatus> Backends::status() {
  std::vector<BackendStatus> result;
  for (Gated& gated : targets_) {
    const std::string& problem = problem_of(gated);
    result.push_back({std::string(gated.target.name), problem.empty(), problem});
  }
  result.push_back({"reference", true, ""});
  return result;
}

BackendChoice Backends::choose(const std::string& asked, const Plan& plan) {
  const std::string key = lowercase(trim(asked));
  if (key == "reference") return {key, nullptr, {}};
  if (key.starts_with("cuda")) {
    throw BackendUnavailableError("the portable core has no CUDA backend",
                                  {{"backend", "auto", "to get the same bits on the CPU"}});
  }
  const bool any_target = key == "auto" || key == "cpu";
  const auto name_of = [](const Gated& gated) { return gated.target.name; };
  if (!any_target && std::ranges::find(targets_, key, name_of) == targets_.end()) {
    throw UnknownNameError(fmt::format("unknown backend {}; there are auto, reference, cpu, {}",
                                       quote(asked), join(targets_, name_of)));
  }

  std::vector<Warning> warnings;
  std::string reason = "no SIMD kernel can run on this processor";
  if (const auto lack = wide_kernel_lacks(plan)) {
    reason = "the cpu backend has no kernel for " + *lack;
  } else {
    for (Gated& gated : targets_) {
      if (!any_target && gated.target.name != key) continue;
      const std::string& problem = problem_of(gated);
      if (problem.empty()) {
        const Kernels& kernels = *gated.target.kernels;
        return {std::string(gated.target.name),
                fp8_kernel_lacks(plan) ? &kernels.wide : &kernels.fp8, warnings};
      }
      if (any_target && gated.target.kernels == nullptr) continue;
      reason = fmt::format("{} cannot be used: {}", gated.target.name, problem);
      warnings = {{WarningKind::backend_fallback, reason}};
    }
  }
  if (key != "auto") {
    throw BackendUnavailableError(reason, {{"backend", "auto", "for the fastest that can run"}});
  }
  return {"reference",
          nullptr,
          {{WarningKind::backend_fallback, reason + "; the reference runs, which is much slower"}}};
}

}  // namespace detail

std::vector<BackendStatus> backends() { return detail::Backends::built_in().status(); }

}  // namespace mmaemu
