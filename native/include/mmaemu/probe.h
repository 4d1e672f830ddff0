// What GPUs this machine has, how they are joined, and what follows from that. See docs/gpu.md.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mmaemu {

struct NvLink {
  int link = 0;
  std::string far_end;  ///< a PCI address; empty if it is not known
  bool to_switch = false;
};

/// A number that could not be found is 0, and such a text is empty.
struct GpuReport {
  std::string name;
  std::string uuid;
  std::string pci_address;
  std::int64_t memory_bytes = 0;
  int capability = 0;  ///< find_architecture() tells what it has
  int sm_count = 0;
  int shared_per_block = 0;  ///< bytes, with the opt-in
  int shared_per_sm = 0;
  int largest_cluster = 0;  ///< blocks; 1 where there are no clusters
  std::string mig;          ///< "on" or "off"
  int pcie_generation = 0;  ///< the most that the GPU and its slot allow
  int pcie_width = 0;
  bool nvlinks_known = false;
  std::vector<NvLink> nvlinks;  ///< the active ones
  bool has_watchdog = false;    ///< it drives a display, and a long launch would be ended
};

/// One direction between two GPUs, by their places in ProbeReport::gpus.
struct PeerReport {
  int from = 0;
  int to = 0;
  bool access = false;
  bool atomics = false;  ///< as the driver reports
  bool nvlink = false;   ///< directly or through a switch
  std::string path;      ///< over PCIe, as nvidia-smi names it: PIX, PXB, PHB, NODE or SYS
  std::string measured;  ///< atomics, if they were tried: "hardware", "slow" or "failed"
  std::string measured_note;
};

struct Recommendation {
  std::string topic;
  std::string advice;
  std::string reason;
};

struct ProbeReport {
  std::string unavailable;  ///< why there is no GPU to report on; empty if there is one
  std::string driver;       ///< these four are versions
  std::string cuda;
  std::string nvrtc;
  std::string cublaslt;
  std::vector<std::string> notes;  ///< what could not be asked
  std::vector<GpuReport> gpus;
  std::vector<PeerReport> peers;
  std::vector<Recommendation> recommendations;
  bool cached = false;
};

struct ProbeOptions {
  bool refresh = false;  ///< probe again, though this machine has a report
  /// Try atomics between each pair. A fault would poison this process, so each runs in a child.
  bool measure_atomics = false;
  std::string command = "mmaemu";  ///< that child: a path, or a name on PATH
  int seconds = 20;                ///< after which it is killed
};

/// Having no GPU is a result, not an error.
ProbeReport probe(const ProbeOptions& options = {});

}  // namespace mmaemu
