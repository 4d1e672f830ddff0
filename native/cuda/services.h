// What the rest of the library and the command ask of a GPU. No CUDA header is needed to call it,
// and without those headers absent.cpp defines it all. Each can throw BackendUnavailableError.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernel/gemm_data.h"
#include "mmaemu/cuda.h"
#include "mmaemu/probe.h"

namespace mmaemu::cuda {

struct Choice {
  std::string backend;
  std::string failure;  ///< of a faster kernel, if one was passed over for that

  [[nodiscard]] std::vector<Warning> warnings() const {
    if (failure.empty()) return {};
    return {{WarningKind::backend_fallback, failure + "; " + backend + " runs"}};
  }
};

/// The kernel that would run a batch of so many on that GPU. It has then been compiled, and has
/// passed its gate.
Choice choose_backend(const std::string& asked, const Plan& plan, int device,
                      std::int64_t members = 1);

/// The fastest backend that any GPU here has for it. If NVML can tell, CUDA is not started.
std::string likely_backend(const Plan& plan);

/// These two take the members of a batch, whose plans differ only in their rows and their scales.
/// The first copies to the GPU and back, in bands of rows.
RunReport run_from_host(std::span<const detail::Gemm> members, const RunOptions& options);
RunReport run_on_device(std::span<const detail::Gemm> members, const DeviceExecution& execution);

inline const Plan& tallest_plan(std::span<const detail::Gemm> members) {
  return *std::ranges::max_element(members, {}, [](const auto& each) { return each.a.rows; })->plan;
}

inline std::int64_t rows_of(std::span<const detail::Gemm> members) {
  std::int64_t rows = 0;
  for (const detail::Gemm& member : members) rows += member.a.rows;
  return rows;
}

struct CompiledKernel {
  std::string backend;
  std::string variant;
  std::size_t bytes = 0;
};

/// Into the cache, and with no GPU: the kernels of `options.backend` that the architecture can run.
std::vector<CompiledKernel> compile_kernels(int capability, const RunOptions& options);

/// "cuda:tiled with tiles of 128 x 64": what a large product of an H100 would run on there.
std::string expected_kernel(const GpuReport& gpu, Format format);

/// Its version of cuBLASLt is empty if that library is missing, or is not asked: it is slow to
/// load.
Device present_device(int device = 0, bool with_cublaslt = true);

/// The names and capabilities of the machine's GPUs, hidden ones too and in no order, with no start
/// of CUDA. It is empty if NVML cannot tell them, or if CUDA has started and can be asked itself.
std::vector<Device> listed_gpus();

/// "12.9" and "12.8.3". None of these starts CUDA, and the last is empty in place of an error.
std::string nvrtc_version();
std::string cublaslt_version();
std::string cublaslt_version_if_any();

/// What cuBLASLt chose.
struct Algorithm {
  Heuristic heuristic;  ///< as it says; modelled_answer() adds the merge and the order
  int id = 0;
  int reduction_scheme = 0;
  int tile_id = 0;
  int stages_id = 0;
};

/// As torch asks it. Nothing if it has no algorithm.
std::optional<Algorithm> ask_cublaslt(const Shape& shape, const Setting& setting, int alignment,
                                      int device = 0);

struct CublasCall {
  Matrix a;  ///< [M, K]
  Matrix b;  ///< [N, K]
  Setting setting;
  int alignment = 0;
  /// One each, or M and N of them.
  std::vector<float> scales_a{1};
  std::vector<float> scales_b{1};
  std::optional<Matrix> bias;  ///< [1, N]
  int timed_runs = 0;
};

struct CublasResult {
  Algorithm algorithm;
  Matrix out;
  double seconds = 0;  ///< the best of the timed runs
};

/// A real GEMM on the first GPU.
CublasResult run_cublaslt(const CublasCall& call);

/// The probe's facts, without recommendations.
ProbeReport survey(const ProbeOptions& options);
/// Their versions, or notes. It needs no driver, and throws nothing.
void add_libraries(ProbeReport& report);

/// In this process: both GPUs add to one counter on `to`. Returns nanoseconds for each add of
/// `from`.
double time_peer_atomics(int from, int to);

}  // namespace mmaemu::cuda
