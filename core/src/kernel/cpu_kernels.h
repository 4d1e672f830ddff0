// Which plans each of the CPU's kernels takes, and what a product costs there.
#pragma once

#include <string_view>

#include "kernel/acceptance.h"
#include "kernel/micro_kernel.h"

namespace mmaemu::detail {

struct CpuKernel {
  MicroKernel Kernels::* code;
  int cost;  ///< as cost_of() has it
  const Acceptance& takes;
};

/// The fastest that takes the plan. Null if only the reference does, for the reason cpu_lack_of().
const CpuKernel* cpu_kernel_for(const Plan& plan);
std::string cpu_lack_of(const Plan& plan);
/// The same among those that have dot products.
const CpuKernel* dot_kernel_for(const Plan& plan);

/// The time of one multiply-add on the CPU, where the FP8 kernel's is 1. All estimates of work are
/// in this unit. It never changes a bit.
int cost_of(const Plan& plan, std::string_view backend = "auto");
/// The same for exact_product(), which is quick for e4m3 x e4m3 without block scales.
constexpr int exact_cost(bool is_e4m3) { return is_e4m3 ? 4 : 60; }

/// What the FP8 method lacks, on a GPU too. The second is for a kernel whose chains start from 0.
const char* fp8_unit_lack(const Plan& plan);
const char* fp8_combination_lack(const Plan& plan);

}  // namespace mmaemu::detail
