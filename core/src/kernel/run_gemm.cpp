// Cuts the output into tiles and lets workers take them from a queue. An output is computed whole
// by one worker, so its bits cannot depend on how many there are.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "kernel/backends.h"
#include "kernel/reference.h"
#include "kernel/tile_driver.h"
#include "mmaemu/gemm.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "support/memory.h"

namespace mmaemu {
namespace detail {
namespace {

double products_in(const Gemm& gemm) {
  return static_cast<double>(gemm.a.rows * gemm.b.rows) * static_cast<double>(gemm.plan->depth());
}

/// Enough for each to have some 100 microseconds of work, which is what starting one costs.
int useful_workers(const Gemm& gemm, bool tuned, int limit) {
  const double shares = products_in(gemm) / (tuned ? 2e6 : 1e4);
  return static_cast<int>(std::clamp<double>(shares, 1, limit));
}

/// Equal parts of at most `largest`, each a multiple of `step` unless one part takes all.
int part_size(std::int64_t total, int largest, int step) {
  return static_cast<int>(
      std::min(total, round_up(divide_up(total, divide_up(total, largest)), step)));
}

std::int64_t tile_count(const Gemm& gemm, TileShape shape) {
  return divide_up(gemm.a.rows, shape.rows) * divide_up(gemm.b.rows, shape.columns);
}

/// Shrinks the tile until there are enough of them for workers to end together.
TileShape choose_tile(const Gemm& gemm, const MicroKernel* kernel, int workers) {
  const TileShape step =
      kernel ? TileShape{kernel->group_rows, kernel->panel_width} : TileShape{1, 1};
  TileShape limit = kernel ? TileDriver::best_tile : TileShape{16, 16};
  if (workers > 1) limit.columns /= 2;
  for (;;) {
    const TileShape shape{part_size(gemm.a.rows, limit.rows, step.rows),
                          part_size(gemm.b.rows, limit.columns, step.columns)};
    if (workers == 1 || tile_count(gemm, shape) >= 8 * std::int64_t{workers}) return shape;
    if (shape.columns > step.columns &&
        (shape.columns > 2 * shape.rows || shape.rows <= step.rows)) {
      limit.columns /= 2;
    } else if (shape.rows > step.rows) {
      limit.rows /= 2;
    } else {
      return shape;
    }
  }
}

class TileQueue {
 public:
  TileQueue(const Gemm& gemm, const MicroKernel* kernel, TileShape shape, Progress progress)
      : gemm_(gemm), kernel_(kernel), shape_(shape), progress_(std::move(progress)) {}

  void work(int worker) noexcept {
    try {
      take_tiles(worker == 0 && progress_);
    } catch (...) {
      if (!stopped_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void take_tiles(bool reports) {
    const Heartbeat heartbeat = [&](std::int64_t products) {
      const auto done = static_cast<double>(products_done_ += products);
      if (stopped_ || (reports && !progress_(done / std::max(1.0, products_in(gemm_))))) {
        throw CancelledError("the GEMM was cancelled");
      }
    };

    const DefaultFloatMode float_mode;
    std::optional<TileDriver> driver;
    if (kernel_ != nullptr) driver.emplace(gemm_, *kernel_, shape_);
    // Neighbours in the queue share columns of B, which is the operand that is read most often.
    const std::int64_t bands = divide_up(gemm_.a.rows, shape_.rows);
    for (std::int64_t index = next_++; index < tile_count(gemm_, shape_); index = next_++) {
      const std::int64_t row = index % bands * shape_.rows;
      const std::int64_t column = index / bands * shape_.columns;
      const Tile tile{
          row, column, static_cast<int>(std::min<std::int64_t>(shape_.rows, gemm_.a.rows - row)),
          static_cast<int>(std::min<std::int64_t>(shape_.columns, gemm_.b.rows - column))};
      if (driver) {
        driver->run(tile, heartbeat);
      } else {
        run_reference_tile(gemm_, tile, heartbeat);
      }
    }
  }

  Gemm gemm_;
  const MicroKernel* kernel_;
  TileShape shape_;
  Progress progress_;
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::int64_t> products_done_ = 0;
  std::atomic<bool> stopped_ = false;
  std::exception_ptr failure_;
};

/// A few columns would leave most of a panel empty, and a few rows waste nothing.
bool is_better_exchanged(const Gemm& gemm, const MicroKernel& kernel) {
  const auto [recipe, bias, row_scales, column_scales, c, sparse_a, lookup_b] = gemm.plan->inputs();
  const bool is_symmetric = recipe == Recipe::tensorwise && !bias && !c && !sparse_a && !lookup_b &&
                            gemm.plan->epilogue().scale_order == ScaleOrder::product;
  return is_symmetric && gemm.b.rows < gemm.a.rows &&
         4 * gemm.b.rows <= 3 * std::int64_t{kernel.panel_width};
}

}  // namespace

RunReport run_bound(Gemm gemm, const RunOptions& options) {
  if (options.workers < 1) {
    throw InvalidArgumentError(fmt::format("{} workers cannot run a GEMM", options.workers));
  }
  const auto [backend, kernel, warnings] = Backends::built_in().choose(options.backend, *gemm.plan);
  if (gemm.a.rows == 0 || gemm.b.rows == 0) return {backend, 1, warnings};
  if (kernel != nullptr && is_better_exchanged(gemm, *kernel)) {
    std::swap(gemm.a, gemm.b);
    gemm.exchanged = true;
  }
  int workers = useful_workers(gemm, kernel != nullptr, options.executor ? options.workers : 1);
  const TileShape shape = choose_tile(gemm, kernel, workers);
  workers = static_cast<int>(std::min<std::int64_t>(workers, tile_count(gemm, shape)));

  // The callback is the caller's code, and must not leave its float mode to the kernel.
  Progress progress;
  if (options.progress) {
    progress = [&](double fraction) {
      const DefaultFloatMode restore_ours;
      return options.progress(fraction);
    };
  }
  TileQueue queue(gemm, kernel, shape, progress);
  if (workers == 1) {
    queue.work(0);
  } else {
    options.executor(workers, [&](int worker) { queue.work(worker); });
  }
  queue.rethrow_failure();
  return {backend, workers, warnings};
}

}  // namespace detail

std::size_t output_bytes(const Plan& plan) {
  return detail::checked_bytes(plan.problem().m, plan.problem().n,
                               info(plan.epilogue().format).bytes);
}

RunReport run_gemm(const Plan& plan, const Matrix& a, const Matrix& b, std::span<std::byte> out,
                   const RunOptions& options) {
  return run_gemm(plan, a, b, Extras{}, out, options);
}

RunReport run_gemm(const Plan& plan, const Matrix& a, const Matrix& b, const Extras& extras,
                   std::span<std::byte> out, const RunOptions& options) {
  detail::Gemm gemm = detail::bind_host_operands(plan, a, b, extras);
  gemm.out = out.data();
  if (out.size() != output_bytes(plan)) {
    throw InvalidArgumentError(fmt::format("the output has {} bytes, but the plan needs {}",
                                           out.size(), output_bytes(plan)));
  }
  return detail::run_bound(std::move(gemm), options);
}

}  // namespace mmaemu
