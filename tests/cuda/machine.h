// The made-up machine behind the test doubles of the driver, NVRTC, cuBLASLt and NVML.
// DOUBLE_MACHINE picks one, DOUBLE_FAULT names what goes wrong, and calls are logged to DOUBLE_LOG.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

namespace doubles {

struct Machine {
  const char* name;
  int capability;
  int sm_count;
  int shared_kib;
  int gpus = 1;
  bool has_nvswitch = false;
  bool is_mig = false;
  bool has_watchdog = false;
};

inline std::string setting(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

/// "mixed" is an L40S and then an H100 PCIe.
inline const Machine& machine(int ordinal = 0) {
  static const std::map<std::string, Machine> machines{
      {"", {"NVIDIA H100 PCIe", 90, 114, 227}},
      {"more-sms", {"NVIDIA H100 PCIe", 90, 132, 227}},
      {"ada", {"NVIDIA L40S", 89, 142, 99}},
      {"workstation", {"NVIDIA RTX PRO 6000", 120, 188, 99, 4}},
      {"nvlink", {"NVIDIA H200", 90, 132, 227, 8, true}},
      {"mig", {"NVIDIA H100 80GB HBM3 MIG 1g.10gb", 90, 16, 227, 1, false, true}},
      {"mixed", {"NVIDIA L40S", 89, 142, 99, 2}},
      {"display", {"NVIDIA GeForce RTX 3050", 86, 18, 99, 1, false, false, true}},
      {"turing", {"Tesla T4", 75, 40, 64}},
      {"volta", {"Tesla V100", 70, 80, 96}},
      {"unknown", {"NVIDIA Future", 140, 200, 227}}};
  const std::string name = setting("DOUBLE_MACHINE");
  return machines.at(name == "mixed" && ordinal == 1 ? "" : name);
}

inline bool has_fault(const char* fault) { return setting("DOUBLE_FAULT") == fault; }

inline void log_call(const std::string& line) {
  const std::string path = setting("DOUBLE_LOG");
  if (std::FILE* file = path.empty() ? nullptr : std::fopen(path.c_str(), "a")) {
    std::fputs((line + "\n").c_str(), file);
    std::fclose(file);
  }
}

/// Falls as CUDA's ordinal rises, so that an index of one library is wrong in the other.
inline unsigned pci_bus(int ordinal) { return 0xC1 - 0x10 * ordinal; }

/// That of the current context; -1 if there is none.
int current_gpu();

/// Whether the bytes lie in one allocation on the current GPU.
bool is_on_device(const void* start, std::size_t bytes);

}  // namespace doubles
