// NVRTC, behind the cache. It needs no GPU. Failures are BackendUnavailableErrors.
#pragma once

#include <string>

#include "cuda/services.h"

namespace mmaemu::cuda {

/// All that the compiled code depends on: source, headers, options, architecture and NVRTC.
std::string compile_key(const std::string& source, int capability);

/// A cubin; or PTX, which the driver compiles, for a GPU that this NVRTC does not know.
std::string compile(const std::string& source, int capability);

}  // namespace mmaemu::cuda
