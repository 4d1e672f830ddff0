// A plan in words.
#pragma once

#include <string>

#include "mmaemu/explain.h"

namespace mmaemu::cli {

/// "S = 4, contiguous, narrow"
std::string describe(const SplitK& split);
/// "NVIDIA H100 PCIe (sm_90, 114 SMs), cuBLASLt 12.8.3.14, torch 2.7.1"
std::string describe(const Device& device);

/// The profile, the arithmetic and the split, as far as they are known.
void print_plan(const Explanation& explanation, const GemmOptions& options);

}  // namespace mmaemu::cli
