// The workspaces that torch gives to cuBLASLt and to cuBLAS, on which their splits depend.
#pragma once

#include "cuda/host_program.h"

namespace mmaemu::cuda {

/// As torch tells them; else by its variables and the defaults of its release
/// (CublasHandlePool.cpp).
Workspaces torch_workspaces(int device, int capability);

}  // namespace mmaemu::cuda
