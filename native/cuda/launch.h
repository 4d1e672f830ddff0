// From a plan to a launch. Both need the GPU's context to be the thread's.
#pragma once

#include <span>

#include "cuda/driver.h"
#include "cuda/kernel.h"
#include "kernel/tile.h"
#include "mmaemu/operand.h"

namespace mmaemu::cuda {

/// Compiles and loads it, once in a process.
CUfunction load_function(const PresentGpu& gpu, const std::string& source,
                         int most_shared_bytes = 0);
CUfunction load_function(const PresentGpu& gpu, const Kernel& kernel);

/// Queues the kernel for one member of a batch or more, gate or no gate. Their pointers are the
/// device's. A member's A may be any of the rows of its plan's, and its output is then those rows.
void launch(const PresentGpu& gpu, const Kernel& kernel, std::span<const detail::Gemm> members,
            CUstream stream = nullptr, Tf32Rounding rounding = Tf32Rounding::cut);

/// With the inputs that go with one operand on the GPU, or by default with all of them there.
detail::Gemm copy_to_gpu(detail::Gemm gemm, std::optional<detail::Side> side = std::nullopt);

}  // namespace mmaemu::cuda
