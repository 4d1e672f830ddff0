// Running products on the CPU's workers.
#pragma once

#include <vector>

#include "kernel/gemm_data.h"
#include "mmaemu/gemm.h"

namespace mmaemu::detail {

/// run_gemm() for each, on data that is checked and has its output. They share one queue of tiles,
/// and one progress. Each may be a part of its plan's problem.
std::vector<RunReport> run_bound(std::vector<Gemm> gemms, const RunOptions& options);

}  // namespace mmaemu::detail
