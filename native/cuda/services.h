// What the rest of the library and the command ask of a GPU. No CUDA header is needed to call it,
// and without those headers absent.cpp defines it all. Each can throw BackendUnavailableError.
#pragma once

#include <optional>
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

/// The kernel that would run on the first GPU. It has then been compiled, and has passed its gate.
Choice choose_backend(const std::string& asked, const Plan& plan);

/// Copies to the first GPU and back, in bands of rows.
RunReport run_from_host(const detail::Gemm& host, const std::string& asked,
                        const Progress& progress);

/// "cuda:tiled with tiles of 128 x 64": what a large FP8 product would run on there.
std::string expected_kernel(const GpuReport& gpu);

/// The first GPU. Its version of cuBLASLt is empty if that library is missing, or is not asked:
/// it is slow to load.
Device present_device(bool with_cublaslt = true);

/// "12.8.3"
std::string cublaslt_version();

/// What cuBLASLt chose.
struct Algorithm {
  Heuristic heuristic;  ///< as it says; modelled_answer() adds the merge and the order
  int id = 0;
  int reduction_scheme = 0;
  int tile_id = 0;
  int stages_id = 0;
};

/// As torch asks it. Nothing if it has no algorithm.
std::optional<Algorithm> ask_cublaslt(const Shape& shape, const Setting& setting, int alignment);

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

/// In this process: both GPUs add to one counter on `to`. Returns nanoseconds for each add of
/// `from`.
double time_peer_atomics(int from, int to);

}  // namespace mmaemu::cuda
