// The self-test that each kernel passes on a GPU before its first use there.
#pragma once

#include "cuda/driver.h"
#include "cuda/kernel.h"

namespace mmaemu::cuda {

/// Throws BackendUnavailableError unless the kernel gives the reference's bits on this GPU. The
/// verdict is kept, and used unless `afresh`. A test that could not run leaves none.
void pass_gate(const PresentGpu& gpu, const Kernel& kernel, bool afresh = false);

}  // namespace mmaemu::cuda
