#include "probe/nvml.h"

#include <fmt/format.h>
#include <nvml.h>

#include <algorithm>
#include <array>

#include "cuda/driver.h"
#include "cuda/services.h"

namespace mmaemu::cuda {
namespace {

struct Nvml {
  Nvml() {
    if (const nvmlReturn_t result = nvmlInit(); result != NVML_SUCCESS) {
      throw BackendUnavailableError(
          fmt::format("NVML does not start: {}", nvmlErrorString(result)));
    }
  }

  SharedLibrary library{"NVML", "MMAEMU_NVML_PATH", {"libnvidia-ml.so.1"}};
  MMAEMU_IMPORT(nvmlInit);
  MMAEMU_IMPORT(nvmlErrorString);
  MMAEMU_IMPORT(nvmlSystemGetDriverVersion);
  MMAEMU_IMPORT(nvmlDeviceGetCount);
  MMAEMU_IMPORT(nvmlDeviceGetHandleByIndex);
  MMAEMU_IMPORT(nvmlDeviceGetName);
  MMAEMU_IMPORT(nvmlDeviceGetCudaComputeCapability);
  MMAEMU_IMPORT(nvmlDeviceGetHandleByPciBusId);
  MMAEMU_IMPORT(nvmlDeviceGetMigMode);
  MMAEMU_IMPORT(nvmlDeviceGetMaxPcieLinkGeneration);
  MMAEMU_IMPORT(nvmlDeviceGetMaxPcieLinkWidth);
  MMAEMU_IMPORT(nvmlDeviceGetNvLinkState);
  MMAEMU_IMPORT(nvmlDeviceGetNvLinkRemotePciInfo);
  MMAEMU_IMPORT(nvmlDeviceGetNvLinkRemoteDeviceType);
  MMAEMU_IMPORT(nvmlDeviceGetTopologyCommonAncestor);
};

void add_nvlinks(nvmlDevice_t device, GpuReport& gpu) {
  const Nvml& nvml = loaded<Nvml>();
  gpu.nvlinks_known = true;
  for (int link = 0; link < NVML_NVLINK_MAX_LINKS; ++link) {
    nvmlEnableState_t state = NVML_FEATURE_DISABLED;
    const nvmlReturn_t result = nvml.nvmlDeviceGetNvLinkState(device, link, &state);
    // These two mean that there is no such link.
    if (result == NVML_ERROR_NOT_SUPPORTED || result == NVML_ERROR_INVALID_ARGUMENT) continue;
    if (result != NVML_SUCCESS) gpu.nvlinks_known = false;
    if (result != NVML_SUCCESS || state != NVML_FEATURE_ENABLED) continue;

    NvLink& found = gpu.nvlinks.emplace_back(NvLink{link});
    nvmlIntNvLinkDeviceType_t type = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
    nvml.nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &type);
    found.to_switch = type == NVML_NVLINK_DEVICE_TYPE_SWITCH;
    nvmlPciInfo_t pci{};
    if (nvml.nvmlDeviceGetNvLinkRemotePciInfo(device, link, &pci) == NVML_SUCCESS) {
      found.far_end = fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
    }
  }
}

/// As GpuReport has it.
std::string mig_of(nvmlDevice_t device) {
  unsigned mode = 0;
  unsigned pending = 0;
  const nvmlReturn_t result = loaded<Nvml>().nvmlDeviceGetMigMode(device, &mode, &pending);
  if (result != NVML_SUCCESS && result != NVML_ERROR_NOT_SUPPORTED) return "";
  return mode == NVML_DEVICE_MIG_ENABLE ? "on" : "off";
}

void add_device_facts(nvmlDevice_t device, GpuReport& gpu) {
  const Nvml& nvml = loaded<Nvml>();
  gpu.mig = mig_of(device);
  // An idle link slows down, so its present speed says little.
  unsigned number = 0;
  if (nvml.nvmlDeviceGetMaxPcieLinkGeneration(device, &number) == NVML_SUCCESS)
    gpu.pcie_generation = static_cast<int>(number);
  if (nvml.nvmlDeviceGetMaxPcieLinkWidth(device, &number) == NVML_SUCCESS)
    gpu.pcie_width = static_cast<int>(number);
  add_nvlinks(device, gpu);
}

std::string path_name(nvmlGpuTopologyLevel_t level) {
  if (level <= NVML_TOPOLOGY_SINGLE) return "PIX";
  if (level == NVML_TOPOLOGY_MULTIPLE) return "PXB";
  if (level == NVML_TOPOLOGY_HOSTBRIDGE) return "PHB";
  return level == NVML_TOPOLOGY_NODE ? "NODE" : "SYS";
}

/// None unless every one can be told.
std::vector<Device> list_gpus() {
  const Nvml& nvml = loaded<Nvml>();
  unsigned count = 0;
  nvml.nvmlDeviceGetCount(&count);
  std::vector<Device> all;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device{};
    std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> name{};
    int major = 0;
    int minor = 0;
    if (nvml.nvmlDeviceGetHandleByIndex(index, &device) != NVML_SUCCESS ||
        nvml.nvmlDeviceGetName(device, name.data(), name.size()) != NVML_SUCCESS ||
        nvml.nvmlDeviceGetCudaComputeCapability(device, &major, &minor) != NVML_SUCCESS)
      return {};
    // CUDA gives an instance a name of its own.
    if (mig_of(device) == "on") return {};
    all.push_back({name.data(), 10 * major + minor});
  }
  return all;
}

}  // namespace

std::vector<Device> listed_gpus() {
  if (DriverStart::has_happened) return {};
  static const std::vector<Device> all = [] {
    try {
      return list_gpus();
    } catch (const BackendUnavailableError&) {
      return std::vector<Device>();
    }
  }();
  return all;
}

std::string driver_release() {
  std::array<char, NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE> text{};
  loaded<Nvml>().nvmlSystemGetDriverVersion(text.data(), text.size());
  return text.data();
}

std::string driver_identity() {
  std::string identity = "CUDA " + cuda_version_text(driver().version);
  try {
    return identity + ", driver " + driver_release();
  } catch (const BackendUnavailableError&) {
    return identity;
  }
}

void add_topology(ProbeReport& report) {
  const Nvml& nvml = loaded<Nvml>();
  std::vector<std::optional<nvmlDevice_t>> devices;
  for (GpuReport& gpu : report.gpus) {
    nvmlDevice_t device{};
    const nvmlReturn_t result =
        nvml.nvmlDeviceGetHandleByPciBusId(gpu.pci_address.c_str(), &device);
    devices.push_back(result == NVML_SUCCESS ? std::optional(device) : std::nullopt);
    if (result == NVML_SUCCESS) {
      add_device_facts(device, gpu);
    } else {
      report.notes.push_back(
          fmt::format("NVML does not find {}: {}", gpu.pci_address, nvml.nvmlErrorString(result)));
    }
  }
  for (PeerReport& peer : report.peers) {
    const GpuReport& from = report.gpus[peer.from];
    const GpuReport& to = report.gpus[peer.to];
    const auto has_switch = [](const GpuReport& gpu) {
      return std::ranges::any_of(gpu.nvlinks, &NvLink::to_switch);
    };
    peer.nvlink = (has_switch(from) && has_switch(to)) ||
                  std::ranges::count(from.nvlinks, to.pci_address, &NvLink::far_end) > 0;
    nvmlGpuTopologyLevel_t level{};
    const auto one = devices[peer.from];
    const auto other = devices[peer.to];
    if (one && other &&
        nvml.nvmlDeviceGetTopologyCommonAncestor(*one, *other, &level) == NVML_SUCCESS)
      peer.path = path_name(level);
  }
}

}  // namespace mmaemu::cuda
