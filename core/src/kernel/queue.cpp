// Cuts each output into tiles and lets workers take them from a queue. An output is computed whole
// by one worker, so its bits cannot depend on how many there are.
#include "kernel/queue.h"

#include <algorithm>

#include "kernel/backends.h"
#include "kernel/cpu_kernels.h"
#include "kernel/reference.h"
#include "kernel/tile_driver.h"
#include "kernel/workers.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

double products_in(const Gemm& gemm) {
  return static_cast<double>(gemm.a.rows * gemm.b.rows) * static_cast<double>(gemm.plan->depth());
}

/// Equal parts of at most `largest`, each a multiple of `step` unless one part takes all.
int part_size(std::int64_t total, int largest, int step) {
  return static_cast<int>(
      std::min(total, round_up(divide_up(total, divide_up(total, largest)), step)));
}

std::int64_t tile_count(const Gemm& gemm, TileShape shape) {
  return divide_up(gemm.a.rows, shape.rows) * divide_up(gemm.b.rows, shape.columns);
}

/// Shrinks the tile until there are enough of them for workers to end together. `share` is this
/// product's part of all the work.
TileShape choose_tile(const Gemm& gemm, const MicroKernel* kernel, int workers, double share) {
  const TileShape step =
      kernel ? TileShape{kernel->group_rows, kernel->panel_width} : TileShape{1, 1};
  TileShape limit = kernel ? best_tile : TileShape{16, 16};
  if (workers > 1) limit.columns /= 2;
  for (;;) {
    const TileShape shape{part_size(gemm.a.rows, limit.rows, step.rows),
                          part_size(gemm.b.rows, limit.columns, step.columns)};
    if (workers == 1 || static_cast<double>(tile_count(gemm, shape)) >= 8 * workers * share)
      return shape;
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

/// A product that has outputs. Its tiles are those of the queue from `first` to before `end`.
struct Job {
  Gemm gemm;
  const MicroKernel* kernel;  ///< null for the reference
  double work;
  TileShape shape{};
  std::int64_t first = 0;
  std::int64_t end = 0;

  /// Neighbours in the queue share columns of B, which is the operand that is read most often.
  [[nodiscard]] Tile tile(std::int64_t index) const {
    const std::int64_t bands = divide_up(gemm.a.rows, shape.rows);
    const std::int64_t row = (index - first) % bands * shape.rows;
    const std::int64_t column = (index - first) / bands * shape.columns;
    return {row, column, static_cast<int>(std::min<std::int64_t>(shape.rows, gemm.a.rows - row)),
            static_cast<int>(std::min<std::int64_t>(shape.columns, gemm.b.rows - column))};
  }
};

void take_tiles(const std::vector<Job>& jobs, const NextTask& next, const Heartbeat& heartbeat) {
  std::int64_t index = next();
  for (const Job& job : jobs) {
    std::optional<TileDriver> driver;
    if (job.kernel != nullptr && index < job.end) driver.emplace(job.gemm, *job.kernel, job.shape);
    for (; index < job.end; index = next()) {
      if (driver) {
        driver->run(job.tile(index), heartbeat);
      } else {
        run_reference_tile(job.gemm, job.tile(index), heartbeat);
      }
    }
  }
}

/// A few columns would leave most of a panel empty, and a few rows waste nothing.
bool is_better_exchanged(const Gemm& gemm, const MicroKernel& kernel) {
  const auto [recipe, bias, row_scales, column_scales, c, sparse_a, lookup_b] = gemm.plan->inputs();
  const bool is_symmetric = recipe != Recipe::blockwise_cutlass && !c && !sparse_a && !lookup_b;
  return is_symmetric && gemm.b.rows < gemm.a.rows &&
         4 * gemm.b.rows <= 3 * std::int64_t{kernel.panel_width};
}

}  // namespace

std::vector<RunReport> run_bound(std::vector<Gemm> gemms, const RunOptions& options) {
  std::vector<RunReport> reports;
  std::vector<Job> jobs;
  double work = 0;
  for (Gemm& gemm : gemms) {
    auto [backend, kernel, warnings, target] =
        Backends::built_in().choose(options.backend, *gemm.plan);
    if (kernel != nullptr && is_better_exchanged(gemm, *kernel)) {
      std::swap(gemm.a, gemm.b);
      std::swap(gemm.extras.block_scales_a, gemm.extras.block_scales_b);
      gemm.exchanged = true;
    }
    if (gemm.a.rows != 0 && gemm.b.rows != 0) {
      const double own = std::max(1.0, products_in(gemm) * cost_of(*gemm.plan, backend));
      jobs.push_back({std::move(gemm), kernel, own});
      work += own;
    }
    reports.push_back({std::move(backend), 1, std::move(warnings)});
  }

  int workers = workers_for(work, options);
  double products = 0;
  std::int64_t tiles = 0;
  for (Job& job : jobs) {
    job.shape = choose_tile(job.gemm, job.kernel, workers, job.work / work);
    products += products_in(job.gemm);
    job.first = tiles;
    job.end = tiles += tile_count(job.gemm, job.shape);
  }
  workers = static_cast<int>(std::clamp<std::int64_t>(tiles, 1, workers));
  for (RunReport& report : reports) report.workers = workers;

  share_tasks(workers, products, options, [&](const NextTask& next, const Heartbeat& heartbeat) {
    take_tiles(jobs, next, heartbeat);
  });
  return reports;
}

}  // namespace mmaemu::detail
