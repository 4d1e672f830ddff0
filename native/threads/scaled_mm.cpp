#include "mmaemu/scaled_mm.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include "cuda/dispatch.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "numerics/matrices.h"
#include "plan/extras.h"
#include "plan/target.h"
#include "support/strings.h"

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
  const std::string text = variable("MMAEMU_NUM_THREADS");
  return text.empty() ? std::min(detail::usable_cores(), max_threads)
                      : checked_threads("MMAEMU_NUM_THREADS", text);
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
  const std::string backend =
      execution.backend.empty() ? variable("MMAEMU_BACKEND") : execution.backend;
  return {backend.empty() ? "auto" : backend, choose_threads(execution.threads), run_on_threads,
          execution.progress};
}

GemmResult scaled_mm(const Matrix& a, const Matrix& b, const GemmOptions& options,
                     const Execution& execution) {
  const GemmOptions complete = with_environment(options);
  const Extras& extras = options.extras;
  if (a.columns != b.rows && !extras.a_positions && !extras.b_tables) {
    detail::refuse_unequal_k(
        complete,
        fmt::format("A is [{}, {}] and B is [{}, {}], so their K differ{}", a.rows, a.columns,
                    b.rows, b.columns,
                    a.columns == b.columns ? "; if B is [N, K], pass b.transposed()" : ""));
  }
  CallPlan call = plan_gemm(detail::problem_of(a, b, extras), complete);
  detail::Gemm gemm = detail::bind_host_operands(call.plan, a, b, extras);
  const RunOptions running = run_options(execution);
  const std::size_t bytes = output_bytes(call.plan);
  detail::check_fits_in_memory("the output", static_cast<double>(bytes));
  const detail::NewMatrix out =
      detail::allocate_matrix(call.plan.epilogue().format, a.rows, b.columns);
  gemm.out = out.data;
  RunReport run = cuda::run_anywhere(gemm, running);
  return {out.matrix, std::move(call), std::move(run)};
}

Explanation explain_scaled_mm(const Problem& problem, const GemmOptions& options,
                              const Execution& execution) {
  return cuda::explain_anywhere(problem, with_environment(options), run_options(execution));
}

}  // namespace mmaemu
