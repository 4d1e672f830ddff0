// Whether a product whose data is on the host runs on the CPU or on the GPU.
#pragma once

#include "kernel/gemm_data.h"
#include "mmaemu/explain.h"
#include "mmaemu/gemm.h"

namespace mmaemu::cuda {

/// run_gemm() and with_backend(), which here also take the CUDA backends.
RunReport run_anywhere(std::vector<detail::Gemm> gemms, const RunOptions& options);
Explanation with_any_backend(Explanation planned, const RunOptions& running);

}  // namespace mmaemu::cuda
