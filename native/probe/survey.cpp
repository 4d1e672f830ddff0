// The probe's facts, from the driver, NVML and the cache.
#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "cuda/compiler.h"
#include "cuda/launch.h"
#include "cuda/services.h"
#include "io/cache.h"
#include "mmaemu/version.h"
#include "probe/atomics.h"
#include "probe/nvml.h"
#include "probe/report_json.h"

namespace mmaemu::cuda {
namespace {

/// What cannot be found becomes a note.
template <class Work>
void attempt(ProbeReport& report, Work work) {
  try {
    work();
  } catch (const BackendUnavailableError& error) {
    if (std::ranges::count(report.notes, error.cause()) == 0) report.notes.push_back(error.cause());
  }
}

/// It gives the context back, which holds memory and can shut other processes out.
int largest_cluster(const PresentGpu& gpu) {
  const Driver& cuda = driver();
  const std::string code = compile(counter_source(), gpu.facts.capability);
  CUcontext context = nullptr;
  cuda.check(cuda.cuDevicePrimaryCtxRetain(&context, gpu.device), "open " + gpu.facts.name);
  const std::shared_ptr<void> releaser(nullptr,
                                       [&](void*) { cuda.cuDevicePrimaryCtxRelease(gpu.device); });
  const OnGpu current(context);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  cuda.check(cuda.cuModuleLoadData(&module, code.c_str()), "load the probe's kernel");
  const std::shared_ptr<CUmod_st> unloader(module, cuda.cuModuleUnload);
  cuda.check(cuda.cuModuleGetFunction(&function, module, "kernel"), "find the probe's kernel");
  const CUlaunchConfig launch{.gridDimX = 1024,
                              .gridDimY = 1,
                              .gridDimZ = 1,
                              .blockDimX = 32,
                              .blockDimY = 1,
                              .blockDimZ = 1};
  int size = 0;
  cuda.check(
      cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
      "allow large clusters");
  cuda.check(cuda.cuOccupancyMaxPotentialClusterSize(&size, function, &launch),
             "find the largest cluster");
  return size;
}

PeerReport ask_peer(int from, int to) {
  const Driver& cuda = driver();
  const CUdevice source = PresentGpu::at(from).device;
  const CUdevice target = PresentGpu::at(to).device;
  int access = 0;
  int atomics = 0;
  cuda.check(cuda.cuDeviceCanAccessPeer(&access, source, target), "ask about peer access");
  if (access != 0) {
    cuda.check(cuda.cuDeviceGetP2PAttribute(
                   &atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, source, target),
               "ask about peer atomics");
  }
  return {from, to, access != 0, atomics != 0};
}

/// What is quick to ask, and tells one machine from another.
ProbeReport identify_machine() {
  ProbeReport report{.cuda = cuda_version_text(driver().version)};
  for (int ordinal = 0; ordinal < PresentGpu::count(); ++ordinal)
    report.gpus.push_back(PresentGpu::at(ordinal).facts);
  attempt(report, [&] { report.driver = driver_release(); });
  add_libraries(report);
  return report;
}

void complete(ProbeReport& report) {
  for (int from = 0; from < PresentGpu::count(); ++from) {
    int& cluster = report.gpus[from].largest_cluster;
    if (cluster == 0) attempt(report, [&] { cluster = largest_cluster(PresentGpu::at(from)); });
    for (int to = 0; to < PresentGpu::count(); ++to) {
      if (to != from) report.peers.push_back(ask_peer(from, to));
    }
  }
  attempt(report, [&] { add_topology(report); });
}

std::string text_of(const ProbeReport& report) {
  return report_json(report).dump(-1, ' ', false, detail::Json::error_handler_t::replace);
}

}  // namespace

void add_libraries(ProbeReport& report) {
  attempt(report, [&] { report.nvrtc = nvrtc_version(); });
  attempt(report, [&] { report.cublaslt = cublaslt_version(); });
}

ProbeReport survey(const ProbeOptions& options) {
  static std::mutex mutex;
  static std::optional<ProbeReport> kept;
  const std::scoped_lock lock(mutex);
  ProbeReport report = identify_machine();
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string key =
      fmt::format("{}, libmmaemu {}\n{}", host.data(), version(), text_of(report));

  if (!kept) kept = parse_report(detail::read_cache("probe", key).value_or(""));
  const bool is_cached = kept && !options.refresh;
  const std::size_t lasting_notes = report.notes.size();
  if (is_cached) {
    report = *kept;
  } else {
    complete(report);
  }
  bool has_news = !is_cached;
  for (PeerReport& peer : report.peers) {
    if (!options.measure_atomics || !peer.access ||
        (!peer.measured.empty() && peer.measured != "failed"))
      continue;
    attempt(report, [&] { measure_atomics(peer, options); });
    has_news = true;
  }
  // A question that failed may be answered next time, as when the GPU was full.
  if (has_news && report.notes.size() == lasting_notes) {
    kept = report;
    detail::write_cache("probe", key, text_of(report));
  }
  report.cached = !has_news;
  return report;
}

}  // namespace mmaemu::cuda
