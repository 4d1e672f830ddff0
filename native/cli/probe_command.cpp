#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cli/commands.h"
#include "cli/console.h"
#include "cuda/services.h"
#include "probe/report_json.h"

namespace mmaemu::cli {
namespace {

std::string or_unknown(const std::string& text) { return text.empty() ? "unknown" : text; }
std::string or_unknown(int number) { return number == 0 ? "unknown" : std::to_string(number); }
const char* yes_or_no(bool fact) { return fact ? "yes" : "no"; }

std::string nvlinks_text(const GpuReport& gpu) {
  if (gpu.nvlinks.empty()) return gpu.nvlinks_known ? "none" : "unknown";
  std::map<std::string, int> counts;
  for (const NvLink& link : gpu.nvlinks)
    ++counts[link.to_switch ? "switches" : or_unknown(link.far_end)];
  return detail::join(
      counts, [](const auto& end) { return fmt::format("{} to {}", end.second, end.first); });
}

void print_gpu(const GpuReport& gpu, int index) {
  const Architecture* architecture = find_architecture(gpu.capability);
  print("");
  print_field(fmt::format("GPU {}", index),
              fmt::format("{}: sm_{} ({}), {} SMs, {} MiB", gpu.name, gpu.capability,
                          architecture ? architecture->family : "an unknown architecture",
                          gpu.sm_count, gpu.memory_bytes >> 20));
  print_field("", fmt::format("{} at {}; MIG {}{}", gpu.uuid, gpu.pci_address, or_unknown(gpu.mig),
                              gpu.has_watchdog ? "; a display's watchdog" : ""));
  print_field("",
              fmt::format("shared memory {} KiB for a block, {} KiB for an SM; largest cluster {}",
                          gpu.shared_per_block >> 10, gpu.shared_per_sm >> 10,
                          or_unknown(gpu.largest_cluster)));
  if (architecture) {
    print_field(
        "", fmt::format(
                "preset {}; formats {}{}", architecture->preset, architecture->formats,
                architecture->fp8_k != 0 ? fmt::format("; FP8 K = {}", architecture->fp8_k) : ""));
    print_field("", fmt::format("tensor memory {}; lookup-table B {}",
                                yes_or_no(architecture->tensor_memory),
                                yes_or_no(architecture->lookup_table_b)));
  }
  print_field(
      "", fmt::format("PCIe generation {}, width {}; NVLinks {}", or_unknown(gpu.pcie_generation),
                      or_unknown(gpu.pcie_width), nvlinks_text(gpu)));
}

void print_matrix(const ProbeReport& report, std::string_view title,
                  std::string (*cell_of)(const PeerReport&)) {
  const std::size_t count = report.gpus.size();
  std::vector<std::vector<std::string>> cells(count + 1, std::vector<std::string>(count + 1, "."));
  cells[0][0] = "";
  for (std::size_t index = 0; index < count; ++index) {
    cells[0][index + 1] = fmt::format("to {}", index);
    cells[index + 1][0] = fmt::format("from {}", index);
  }
  for (const PeerReport& peer : report.peers) cells[peer.from + 1][peer.to + 1] = cell_of(peer);
  print("");
  print(title);
  for (const auto& row : cells) {
    std::string line;
    for (const std::string& cell : row) line += fmt::format("{:<9}", cell);
    print(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_peers(const ProbeReport& report) {
  print_matrix(report, "Path", [](const PeerReport& peer) {
    return peer.nvlink ? "NVLink" : or_unknown(peer.path);
  });
  print_matrix(report, "Peer access",
               [](const PeerReport& peer) -> std::string { return yes_or_no(peer.access); });
  print_matrix(report, "Peer atomics, as the driver reports",
               [](const PeerReport& peer) -> std::string { return yes_or_no(peer.atomics); });
  if (std::ranges::all_of(report.peers, &std::string::empty, &PeerReport::measured)) return;
  print_matrix(report, "Peer atomics, as measured",
               [](const PeerReport& peer) { return peer.measured.empty() ? "-" : peer.measured; });
  for (const PeerReport& peer : report.peers) {
    if (!peer.measured.empty() && peer.measured != "hardware")
      print(fmt::format("from {} to {}: {}", peer.from, peer.to, peer.measured_note));
  }
}

}  // namespace

ExitCode probe_command(const ProbeArguments& arguments) {
  if (!arguments.peer_test.empty()) {
    print_json(
        {{"nanoseconds", cuda::time_peer_atomics(arguments.peer_test[0], arguments.peer_test[1])}});
    return fine;
  }
  const ProbeReport report =
      probe({arguments.refresh, arguments.atomics, "/proc/self/exe", arguments.seconds});
  if (arguments.json) {
    print_json(cuda::report_json(report));
    return fine;
  }
  if (report.unavailable.empty()) {
    print_field("driver", fmt::format("{}, for CUDA {}", or_unknown(report.driver), report.cuda));
  } else {
    print_field("no CUDA", report.unavailable);
  }
  print_field("NVRTC", or_unknown(report.nvrtc));
  print_field("cuBLASLt", or_unknown(report.cublaslt));
  print_notes(report.notes);
  if (!report.unavailable.empty()) return fine;
  if (report.cached) print_field("cached", "--refresh probes again");
  for (int index = 0; const GpuReport& gpu : report.gpus) print_gpu(gpu, index++);
  if (!report.peers.empty()) print_peers(report);
  print("");
  print("Recommendations");
  for (const auto& [topic, advice, reason] : report.recommendations) {
    print(fmt::format("- {}", advice));
    print(fmt::format("    why: {}", reason));
  }
  return fine;
}

}  // namespace mmaemu::cli
