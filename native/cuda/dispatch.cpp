#include "cuda/dispatch.h"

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

/// A product, or a batch whose tallest member has the plan.
struct Work {
  const Plan& plan;
  std::int64_t rows = plan.problem().m;  ///< of all members
  std::int64_t members = 1;
};

/// Opening a GPU takes some tenths of a second, so `auto` leaves it alone below that much work.
bool is_worth_a_gpu(const Work& work, int workers) {
  const auto [m, n, k, a, b] = work.plan.problem();
  return static_cast<double>(work.rows) * static_cast<double>(n * k) * detail::cost_of(work.plan) >=
         0x1p32 * workers;
}

/// `on_gpu` gets a backend's name and returns a result. Nothing is returned if the CPU is to run,
/// and `fallback` then says why a GPU that is there could not.
template <class OnGpu>
auto try_gpu(const Work& work, const RunOptions& options, std::string& fallback, OnGpu on_gpu)
    -> std::optional<decltype(on_gpu(""))> {
  const Plan& plan = work.plan;
  const bool is_named = names_cuda(options.backend);
  if (!is_named && (detail::lowercase(detail::trim(options.backend)) != "auto" ||
                    !is_worth_a_gpu(work, options.workers))) {
    return std::nullopt;
  }
  try {
    if (is_named) return on_gpu(options.backend);
    // cuda:plain is for what no faster kernel takes, and is no stand-in for one that has failed.
    const auto beats_cpu = [&](const std::string& backend) {
      return backend != "cuda:plain" || detail::cost_of(plan) > 1;
    };
    if (!beats_cpu(likely_backend(plan))) return std::nullopt;
    const Choice choice = choose_backend("cuda", plan, options.device, work.members);
    if (beats_cpu(choice.backend)) return on_gpu("cuda");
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
  std::string fallback;
  const auto on_gpu = try_gpu(
      {tallest_plan(gemms), rows_of(gemms), std::ssize(gemms)}, options, fallback,
      [&](const std::string& backend) {
        return run_from_host(
            gemms, {.backend = backend, .progress = options.progress, .device = options.device});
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
    const auto choice = try_gpu({plan}, running, fallback, [&](const std::string& backend) {
      return choose_backend(backend, plan, running.device);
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

mmaemu::RunReport mmaemu::run_gemm_on_device(const Plan& plan, const Matrix& a, const Matrix& b,
                                             const Extras& extras, void* out,
                                             const DeviceExecution& execution) {
  detail::Gemm gemm = detail::bind_operands(plan, a, b, extras);
  gemm.out = static_cast<std::byte*>(out);
  gemm.device_scales = execution.scales;
  return cuda::run_on_device({&gemm, 1}, execution);
}
