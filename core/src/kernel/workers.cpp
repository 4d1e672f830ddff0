#include "kernel/workers.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "numerics/float_mode.h"

namespace mmaemu::detail {

int workers_for(double work, const RunOptions& options) {
  if (options.workers < 1)
    throw InvalidArgumentError(fmt::format("{} workers cannot run a call", options.workers));
  // Some 100 microseconds.
  constexpr double cost_of_starting = 2e6;
  return static_cast<int>(
      std::clamp<double>(work / cost_of_starting, 1, options.executor ? options.workers : 1));
}

void share_tasks(int workers, double products, const RunOptions& options,
                 const std::function<void(const NextTask&, const Heartbeat&)>& take) {
  std::atomic<std::int64_t> next = 0;
  std::atomic<std::int64_t> products_done = 0;
  std::atomic<bool> stopped = false;
  std::exception_ptr failure;
  // The callback is the caller's code, and must not leave its float mode to the kernel.
  const auto goes_on = [&](double done) {
    const DefaultFloatMode restore_ours;
    return options.progress(done / std::max(1.0, products));
  };
  const auto work = [&](int worker) noexcept {
    try {
      const DefaultFloatMode float_mode;
      take([&] { return next++; },
           [&](std::int64_t finished) {
             const auto done = static_cast<double>(products_done += finished);
             if (stopped || (worker == 0 && options.progress && !goes_on(done)))
               throw CancelledError("the call was cancelled");
           });
    } catch (...) {
      if (!stopped.exchange(true)) failure = std::current_exception();
    }
  };
  if (workers == 1) {
    work(0);
  } else {
    options.executor(workers, work);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace mmaemu::detail
