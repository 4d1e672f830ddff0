#include "cuda/dispatch.h"

#include <algorithm>

#include "analysis/explain.h"
#include "cuda/services.h"
#include "kernel/cpu_kernels.h"
#include "kernel/queue.h"
#include "support/strings.h"

namespace mmaemu::cuda {
namespace {

bool names_cuda(std::string_view backend) {
  return detail::lowercase(detail::trim(backend)).starts_with("cuda");
}

/// Opening a GPU takes some tenths of a second, so `auto` leaves it alone below that much work.
bool is_worth_a_gpu(const Plan& plan, int workers) {
  const auto [m, n, k, a, b] = plan.problem();
  return static_cast<double>(m * n) * static_cast<double>(k) * detail::cost_of(plan) >=
         0x1p32 * workers;
}

/// `on_gpu` gets a backend's name and returns a result. Nothing is returned if the CPU is to run,
/// and `fallback` then says why a GPU that is there could not.
template <class OnGpu>
auto try_gpu(const Plan& plan, const RunOptions& options, std::string& fallback, OnGpu on_gpu)
    -> std::optional<decltype(on_gpu(""))> {
  const bool is_named = names_cuda(options.backend);
  if (!is_named && (detail::lowercase(detail::trim(options.backend)) != "auto" ||
                    !is_worth_a_gpu(plan, options.workers))) {
    return std::nullopt;
  }
  try {
    if (is_named) return on_gpu(options.backend);
    // cuda:plain is for what no faster kernel takes, and is no stand-in for one that has failed.
    const Choice choice = choose_backend("cuda", plan);
    if (choice.backend != "cuda:plain" || detail::cost_of(plan) > 1) return on_gpu("cuda");
    fallback = choice.failure;
  } catch (const BackendUnavailableError& error) {
    const std::vector<Remedy> remedy{{"backend", "auto", "for the fastest that can run"}};
    const bool has_no_gpu = dynamic_cast<const NoGpuError*>(&error) != nullptr;
    if (is_named && has_no_gpu) throw NoGpuError(error.cause(), remedy);
    if (is_named) throw BackendUnavailableError(error.cause(), remedy);
    if (!has_no_gpu) fallback = error.cause();
  }
  return std::nullopt;
}

/// As one warning, even if the CPU has fallen back too.
void warn_of_fallback(const std::string& reason, std::vector<Warning>& warnings) {
  if (reason.empty()) return;
  if (warnings.empty() || warnings.back().kind != WarningKind::backend_fallback) {
    warnings.push_back({WarningKind::backend_fallback, "the CPU runs"});
  }
  warnings.back().message.insert(0, "the GPU cannot be used: " + reason + "; ");
}

}  // namespace

RunReport run_anywhere(std::vector<detail::Gemm> gemms, const RunOptions& options) {
  if (gemms.empty()) return {options.backend};
  const auto tallest =
      std::ranges::max_element(gemms, {}, [](const detail::Gemm& each) { return each.a.rows; });
  std::string fallback;
  const auto on_gpu = try_gpu(*tallest->plan, options, fallback, [&](const std::string& backend) {
    RunReport report;
    for (std::size_t done = 0; done < gemms.size(); ++done) {
      const Progress progress = [&](double fraction) {
        return options.progress((static_cast<double>(done) + fraction) /
                                static_cast<double>(gemms.size()));
      };
      report = run_from_host(gemms[done], backend, options.progress ? progress : Progress());
    }
    return report;
  });
  if (on_gpu) return *on_gpu;
  RunReport report = detail::run_bound(std::move(gemms), options)[0];
  warn_of_fallback(fallback, report.warnings);
  return report;
}

Explanation with_any_backend(Explanation planned, const RunOptions& running) {
  Explanation result = detail::with_backend(
      std::move(planned), names_cuda(running.backend) ? "reference" : running.backend);
  if (result.refusal || !result.plan) return result;
  const Plan& plan = *result.plan;
  try {
    std::string fallback;
    const auto choice = try_gpu(plan, running, fallback, [&](const std::string& backend) {
      return choose_backend(backend, plan);
    });
    warn_of_fallback(fallback, result.warnings);
    if (!choice) return result;
    std::erase_if(result.warnings, [](const Warning& warning) {
      return warning.kind == WarningKind::backend_fallback;
    });
    const std::vector<Warning> warnings = choice->warnings();
    result.warnings.insert(result.warnings.end(), warnings.begin(), warnings.end());
    result.backend = choice->backend;
  } catch (const BackendUnavailableError&) {
    result.backend.clear();
    result.refusal = std::current_exception();
  }
  return result;
}

}  // namespace mmaemu::cuda

mmaemu::RunReport mmaemu::run_gemm_on_device(const Plan& plan, const Matrix& a, const Matrix& b,
                                             void* out, const DeviceExecution& execution) {
  return run_gemm_on_device(plan, a, b, Extras{}, out, execution);
}
