#include "kernel/backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "kernel/cpu_kernels.h"
#include "kernel/self_check.h"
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

const BackendStatus& Backends::status_of(Gated& gated) {
  std::call_once(gated.checked, [&] {
    BackendStatus& status = gated.status = {std::string(gated.target.name), false};
    if (gated.target.kernels == nullptr) {
      status.reason = "this processor lacks its instructions";
    } else if (const auto failure = self_check(*gated.target.kernels)) {
      status.reason = "it failed its self-check: " + *failure;
      status.self_check = Outcome::failed;
    } else {
      status.available = true;
      status.self_check = Outcome::passed;
    }
  });
  return gated.status;
}

std::vector<BackendStatus> Backends::status() {
  std::vector<BackendStatus> result;
  result.reserve(targets_.size() + 1);
  for (Gated& gated : targets_) result.push_back(status_of(gated));
  result.push_back({"reference", true, ""});
  return result;
}

BackendChoice Backends::choose(const std::string& asked, const Plan& plan) {
  const CpuKernel* taker = cpu_kernel_for(plan);
  if (taker == nullptr) return choose(asked, cpu_lack_of(plan));
  BackendChoice choice = choose(asked);
  if (choice.target != nullptr) choice.kernel = &(choice.target->*taker->code);
  return choice;
}

BackendChoice Backends::choose(const std::string& asked, const std::optional<std::string>& lack) {
  const std::string key = lowercase(trim(asked));
  if (key == "reference") return {key, nullptr, {}};
  if (key.starts_with("cuda")) {
    throw BackendUnavailableError("the portable core has no CUDA backend",
                                  {{"backend", "auto", "to get the same bits on the CPU"}});
  }
  const bool any_target = key == "auto" || key == "cpu";
  const auto name_of = [](const Gated& gated) { return gated.target.name; };
  if (!any_target && std::ranges::find(targets_, key, name_of) == targets_.end()) {
    throw UnknownNameError(
        fmt::format("unknown backend {}; there are auto, reference, cpu, {} and, natively, cuda",
                    quote(asked), join(targets_, name_of)));
  }

  std::vector<Warning> warnings;
  std::string reason = "no SIMD kernel can run on this processor";
  if (lack) {
    reason = "the cpu backend has no kernel for " + *lack;
  } else {
    for (Gated& gated : targets_) {
      if (!any_target && gated.target.name != key) continue;
      const BackendStatus& status = status_of(gated);
      if (status.available) return {status.name, nullptr, warnings, gated.target.kernels};
      if (any_target && status.self_check == Outcome::skipped) continue;
      reason = fmt::format("{} cannot be used: {}", status.name, status.reason);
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

std::string_view name(Outcome outcome) {
  constexpr std::array names{"passed", "failed", "skipped"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::vector<BackendStatus> backends() { return detail::Backends::built_in().status(); }

}  // namespace mmaemu
