// The kernels that there are, and which of them suits a plan and a GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/plan.h"
#include "mmaemu/probe.h"

namespace mmaemu::cuda {

/// Slowest first.
enum class Engine { plain, tiled, tensor };

/// "cuda:tiled"
std::string_view name(Engine engine);

/// One compiled function.
struct Kernel {
  Engine engine;
  std::string function;  ///< as C++ names it, in mmaemu::kernels
  int block;             ///< of the unit; 0 for any
  int rows;              ///< the outputs of one block of threads
  int columns;
  int threads;
  int shared_bytes;
  int split_bytes;  ///< further, where K is split

  [[nodiscard]] std::string source() const;
  /// "blocks of 32, 128 x 64"
  [[nodiscard]] std::string variant() const;
  /// For a plan that its engine takes.
  [[nodiscard]] bool fits(const Plan& plan, const GpuReport& gpu) const;
  [[nodiscard]] int shared_bytes_for(int splits) const {
    return shared_bytes + (splits > 1 ? split_bytes : 0);
  }
};

/// For each engine and block, the largest tile first.
const std::vector<Kernel>& all_kernels();

/// The probe's kernel.
std::string counter_source();

/// These two say why an engine cannot be used, if it cannot.
std::optional<std::string> gpu_lacks(Engine engine, int capability);
std::optional<std::string> engine_lacks(Engine engine, const Plan& plan);

/// For a plan that the engine takes. Throws BackendUnavailableError if no tile fits the GPU.
const Kernel& kernel_for(Engine engine, const Plan& plan, const GpuReport& gpu);

}  // namespace mmaemu::cuda
