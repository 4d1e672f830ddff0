// From a plan and its data to what a kernel gets.
#pragma once

#include <array>

#include "cuda/kernels/arguments.h"
#include "kernel/gemm_data.h"
#include "mmaemu/operand.h"

namespace mmaemu::cuda {

/// With no layouts and no series yet. Throws BackendUnavailableError.
kernels::Arguments arguments_for(const Plan& plan, Tf32Rounding rounding);

/// One product, as a series that has no spacing and no blocks yet.
struct Member {
  /// Throws InvalidArgumentError for a pointer that is null or not aligned.
  explicit Member(const detail::Gemm& gemm);

  std::array<kernels::Layout, kernels::Slot::count> layouts{};
  kernels::Series series{};
};

}  // namespace mmaemu::cuda
