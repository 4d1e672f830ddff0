// Choosing a CUDA kernel for a plan.
#pragma once

#include <array>

#include "cuda/driver.h"
#include "cuda/kernel.h"
#include "cuda/services.h"

namespace mmaemu::cuda {

inline constexpr std::array fastest_first{Engine::tensor, Engine::tiled, Engine::wide,
                                          Engine::plain};

/// Nothing for "auto" and "cuda".
std::optional<Engine> parse_engine(const std::string& asked);

std::optional<std::string> why_not_offered(Engine engine, int capability);

struct Chosen {
  const PresentGpu& gpu;
  const Kernel& kernel;
  Choice choice;

  [[nodiscard]] RunReport report() const { return {choice.backend, 1, choice.warnings()}; }
};

/// It has been loaded, and has passed its gate. `members` is the size of the plan's batch.
Chosen choose_kernel(const std::string& asked, const Plan& plan, int device, std::int64_t members);

}  // namespace mmaemu::cuda
