// The kernels that there are, and which of them suits a plan and a GPU.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/plan.h"
#include "mmaemu/probe.h"

namespace mmaemu::cuda {

/// Slowest first.
enum class Engine { plain, wide, tiled, tensor };

/// "cuda:tiled"
std::string_view name(Engine engine);

/// One compiled function.
struct Kernel {
  Engine engine;
  std::string function;  ///< as C++ names it, in mmaemu::kernels
  std::string source;
  int rows;  ///< the outputs of one block of threads
  int columns;
  int threads;
  std::int64_t products_for_an_sm;  ///< in one launch
  /// What it is made for; 0 is any.
  int block = 0;
  int group = 0;
  int depth = 0;                 ///< of a stage, at whose end alone a chain can end
  std::optional<Format> format;  ///< of both operands; a tuned kernel with none takes any bytes
  int shared_bytes = 0;
  int split_bytes = 0;  ///< further, where K is split

  /// "blocks of 32, 128 x 64"
  [[nodiscard]] std::string variant() const;
  /// These two are for a plan that its engine accepts.
  [[nodiscard]] bool takes(const Plan& plan) const;
  [[nodiscard]] bool fits(const Plan& plan, const GpuReport& gpu) const;
  [[nodiscard]] int shared_bytes_for(const Plan& plan) const {
    return shared_bytes + (plan.schedule().splits.size() > 1 ? split_bytes : 0);
  }
  /// The blocks of threads that one launch may have.
  [[nodiscard]] std::int64_t most_blocks(const Plan& plan, const GpuReport& gpu) const;
};

/// For each engine and kind of plan, the largest tile first.
const std::vector<Kernel>& all_kernels();

/// The probe's kernel.
std::string counter_source();

/// These two say why an engine cannot be used, if it cannot.
std::optional<std::string> gpu_lacks(Engine engine, int capability);
std::optional<std::string> engine_lacks(Engine engine, const Plan& plan);

/// For so many products of a plan that the engine takes. Throws BackendUnavailableError if no tile
/// fits the GPU.
const Kernel& kernel_for(Engine engine, const Plan& plan, const GpuReport& gpu,
                         std::int64_t members = 1);

}  // namespace mmaemu::cuda
