// Sharing numbered tasks among the caller's workers.
#pragma once

#include <cstdint>
#include <functional>

#include "kernel/tile.h"
#include "mmaemu/gemm.h"

namespace mmaemu::detail {

/// How many of them repay their start, for `work` in the unit of cost_of().
int workers_for(double work, const RunOptions& options);

/// Gives the number of a task that no worker has had. They count from 0, without end.
using NextTask = std::function<std::int64_t()>;

/// Calls `take` on each worker, under DefaultFloatMode. Their heartbeats add up to `products`. The
/// first exception stops the others, and is thrown here.
void share_tasks(int workers, double products, const RunOptions& options,
                 const std::function<void(const NextTask&, const Heartbeat&)>& take);

}  // namespace mmaemu::detail
