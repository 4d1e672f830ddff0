#include "mmaemu/scaled_mm.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include "cuda/dispatch.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "plan/extras.h"
#include "plan/planner.h"
#include "plan/target.h"
#include "request/options.h"
#include "support/strings.h"
#include "threads/products.h"

namespace mmaemu {
namespace {

using detail::variable;

int checked_threads(std::string_view source, std::string_view text) {
  const auto threads = detail::parse_integer(detail::trim(text));
  if (threads && *threads >= 1 && *threads <= max_threads) return static_cast<int>(*threads);
  throw InvalidArgumentError(
      fmt::format("{} must be from 1 to {}, not {}", source, max_threads, detail::quote(text)));
}

int choose_threads(std::optional<int> asked) {
  if (asked) return checked_threads("the number of threads", std::to_string(*asked));
  const char* source = detail::find_option("threads")->variable;
  const std::string text = variable(source);
  return text.empty() ? std::min(detail::usable_cores(), max_threads)
                      : checked_threads(source, text);
}

/// Threads last for one call, so the library keeps none that a fork would lose.
void run_on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int worker = 1; worker < count; ++worker) {
    try {
      threads.emplace_back(std::cref(work), worker);
    } catch (const std::system_error&) {
      break;  // The system has no more threads; those that started share the work.
    }
  }
  work(0);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

RunOptions run_options(const Execution& execution) {
  const std::string backend = execution.backend.empty()
                                  ? variable(detail::find_option("backend")->variable)
                                  : execution.backend;
  return {backend.empty() ? "auto" : backend, choose_threads(execution.threads), run_on_threads,
          execution.progress, execution.device};
}

GemmResult scaled_mm(const Matrix& a, const Matrix& b, const GemmOptions& options,
                     const Execution& execution) {
  const GemmOptions complete = with_environment(options, execution.device);
  const Extras& extras = options.extras;
  if (a.columns != b.rows && !extras.a_positions && !extras.b_tables) {
    detail::refuse_unequal_k(
        complete,
        fmt::format("A is [{}, {}] and B is [{}, {}], so their K differ{}", a.rows, a.columns,
                    b.rows, b.columns,
                    a.columns == b.columns ? "; if B is [N, K], pass b.transposed()" : ""));
  }
  CallPlan call = plan_gemm(detail::problem_of(a, b, extras), complete);
  auto [output, run] = detail::run_plan(call.plan, a, b, extras, run_options(execution));
  return {std::move(output), std::move(call), std::move(run)};
}

Explanation explain_scaled_mm(const Problem& problem, const GemmOptions& options,
                              const Execution& execution) {
  return cuda::with_any_backend(
      detail::plan_call(problem, with_environment(options, execution.device), true),
      run_options(execution));
}

}  // namespace mmaemu
