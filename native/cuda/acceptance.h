// Which plans each CUDA engine takes.
#pragma once

#include "cuda/kernel.h"
#include "kernel/acceptance.h"

namespace mmaemu::cuda {

const detail::Acceptance& acceptance_of(Engine engine);

}  // namespace mmaemu::cuda
