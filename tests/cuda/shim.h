// Runs the very source of the CUDA kernels on the host. A block's threads are fibers that take
// turns between barriers, so a missing barrier gives wrong bits, and ASan sees every access.
#pragma once

#include <functional>
#include <string>

namespace shim {

/// Runs `body` as each thread of each block, with that much shared memory.
void run_grid(unsigned blocks, unsigned threads, unsigned shared_bytes,
              const std::function<void()>& body);

/// Takes the kernel's one parameter.
using KernelFunction = void (*)(void* parameter);

/// The function that an entry point's source calls; null if there is none.
KernelFunction find_kernel(const std::string& source);

}  // namespace shim
