// probe(): what follows from a machine's facts.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cublaslt/live_query.h"
#include "cuda/services.h"
#include "mmaemu/environment.h"

namespace mmaemu {
namespace {

using Advice = std::vector<Recommendation>;

void advise_on_library(const ProbeReport& report, const GpuReport& gpu, Advice& advice) {
  const Architecture* architecture = find_architecture(gpu.capability);
  const auto [profile, reason] = cuda::match_profile(
      {gpu.name, gpu.capability, gpu.sm_count, report.cublaslt}, *user_catalog());
  if (!profile.empty()) {
    advice.push_back(
        {"profile", fmt::format("the profile {} reproduces the {}", profile, gpu.name), reason});
  } else if (architecture != nullptr) {
    advice.push_back(
        {"profile",
         fmt::format("to reproduce the {}, use the profile this-gpu or record a table", gpu.name),
         reason});
  }

  try {
    if (report.nvrtc.empty()) throw BackendUnavailableError("NVRTC is missing");
    advice.push_back({"backend",
                      fmt::format("large FP8 products run on {}, and bf16 on {}",
                                  cuda::expected_kernel(gpu, Format::e4m3),
                                  cuda::expected_kernel(gpu, Format::bf16)),
                      fmt::format("the {} is sm_{}, with {} KiB of shared memory for a block",
                                  gpu.name, gpu.capability, gpu.shared_per_block >> 10)});
  } catch (const BackendUnavailableError& error) {
    advice.push_back({"backend", "products run on the CPU", error.cause()});
  }

  if (architecture == nullptr) {
    advice.push_back({"fp8",
                      fmt::format("do not take the {}'s own products for any preset's", gpu.name),
                      fmt::format("sm_{} is unknown to this release", gpu.capability)});
  } else if (architecture->preset == "hopper") {
    advice.push_back(
        {"fp8",
         fmt::format("native FP8 on the {} gives Hopper's bits, where the split of K is the same",
                     gpu.name),
         "its tensor cores are Hopper's"});
  } else {
    advice.push_back({"fp8", fmt::format("for Hopper's FP8 bits on the {}, emulate them", gpu.name),
                      architecture->fp8_k == 0 ? "it has no FP8"
                                               : fmt::format("its own FP8 is that of the preset {}",
                                                             architecture->preset)});
  }
}

void advise_on_kernels(const GpuReport& gpu, Advice& advice) {
  const Architecture* architecture = find_architecture(gpu.capability);
  if (architecture != nullptr && !architecture->tensor_memory) {
    advice.push_back(
        {"tensor memory",
         fmt::format("pick libraries' builds for sm_{}, and no tcgen05 kernels", gpu.capability),
         fmt::format("the {} has no tensor memory", gpu.name)});
  }
  if (gpu.shared_per_block < 100 << 10) {
    advice.push_back({"shared memory",
                      "use smaller tiles, or fewer stages, than kernels for data-centre GPUs have",
                      fmt::format("the {} has {} KiB of shared memory for a block", gpu.name,
                                  gpu.shared_per_block >> 10)});
  }
}

/// The level that lets every pair with peer access use it.
std::optional<Recommendation> p2p_level(const std::vector<PeerReport>& peers) {
  if (std::ranges::none_of(peers, &PeerReport::access))
    return {{"nccl", "set NCCL_P2P_LEVEL=LOC", "no pair of GPUs has peer access"}};
  // NCCL's PHB is all of a NUMA node.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> furthest_first{
      {{"SYS", "SYS"}, {"NODE", "PHB"}, {"PHB", "PHB"}, {"PXB", "PXB"}, {"PIX", "PIX"}}};
  for (const auto& [path, level] : furthest_first) {
    for (const PeerReport& peer : peers) {
      if (!peer.access || peer.nvlink || peer.path != path) continue;
      return {{"nccl", fmt::format("set NCCL_P2P_LEVEL={}", level),
               fmt::format("the longest PCIe path with peer access is {}", path)}};
    }
  }
  return std::nullopt;
}

void advise_on_peers(const ProbeReport& report, Advice& advice) {
  const std::vector<PeerReport>& peers = report.peers;
  if (peers.empty()) return;
  if (std::ranges::all_of(report.gpus, &GpuReport::nvlinks_known) &&
      !std::ranges::all_of(peers, &PeerReport::nvlink)) {
    advice.push_back({"parallelism", "prefer tensor parallelism to expert parallelism",
                      std::ranges::any_of(peers, &PeerReport::nvlink)
                          ? "some pairs of GPUs have no NVLink, so all-to-all traffic crosses PCIe"
                          : "there is no NVLink, so all-to-all traffic crosses PCIe"});
    if (const auto level = p2p_level(peers)) advice.push_back(*level);
  }
  const auto lacking = std::ranges::count_if(peers, [](const PeerReport& peer) {
    return !peer.atomics || (!peer.measured.empty() && peer.measured != "hardware");
  });
  if (lacking > 0) {
    advice.push_back(
        {"atomics", "avoid one-shot all-to-all kernels",
         fmt::format("{} of {} directions lack hardware peer atomics, by the driver or by the test",
                     lacking, peers.size())});
  }
}

}  // namespace

ProbeReport probe(const ProbeOptions& options) {
  ProbeReport report;
  try {
    report = cuda::survey(options);
  } catch (const BackendUnavailableError& error) {
    report.unavailable = error.cause();
    cuda::add_libraries(report);
    std::erase(report.notes, report.unavailable);
    return report;
  }
  std::set<std::pair<std::string, int>> models;
  for (const GpuReport& gpu : report.gpus) {
    if (!models.emplace(gpu.name, gpu.sm_count).second) continue;
    advise_on_library(report, gpu, report.recommendations);
    advise_on_kernels(gpu, report.recommendations);
  }
  advise_on_peers(report, report.recommendations);
  return report;
}

}  // namespace mmaemu
