// NVML's double. Its indices are CUDA's in reverse.
#include <nvml.h>

#include <array>

#include "cuda/machine.h"

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's
struct nvmlDevice_st {
  int ordinal;
};

const char* nvmlErrorString(nvmlReturn_t /*result*/) { return "Not Found"; }
nvmlReturn_t nvmlInit() { return NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned size) {
  std::snprintf(version, size, doubles::has_fault("updated-driver") ? "570.2" : "570.1");
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount(unsigned* count) {
  *count = doubles::machine().gpus;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  static std::array<nvmlDevice_st, 8> devices;
  *device = &(devices.at(index) = {doubles::machine().gpus - 1 - static_cast<int>(index)});
  return doubles::has_fault("no-permission") ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) {
  std::snprintf(name, size, "%s", doubles::machine(device->ordinal).name);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  *major = doubles::machine(device->ordinal).capability / 10;
  *minor = doubles::machine(device->ordinal).capability % 10;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* id, nvmlDevice_t* device) {
  static std::array<nvmlDevice_st, 8> devices;
  for (int ordinal = 0; ordinal < doubles::machine().gpus; ++ordinal) {
    if (std::strtoul(id + 5, nullptr, 16) != doubles::pci_bus(ordinal)) continue;
    *device = &(devices.at(ordinal) = {ordinal});
    return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t /*device*/, unsigned* mode, unsigned* pending) {
  if (doubles::machine().capability != 90) return NVML_ERROR_NOT_SUPPORTED;
  *mode = *pending = doubles::machine().is_mig ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t /*device*/, unsigned* generation) {
  *generation = 5;
  return doubles::machine().is_mig ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  *width = device->ordinal == 3 ? 8 : 16;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t /*device*/, unsigned link,
                                      nvmlEnableState_t* state) {
  *state = link < 16 ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
  return doubles::machine().has_nvswitch ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t /*device*/, unsigned link,
                                              nvmlPciInfo_t* pci) {
  pci->bus = 5 + link % 4;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t /*device*/, unsigned /*link*/,
                                                 nvmlIntNvLinkDeviceType_t* type) {
  *type = NVML_NVLINK_DEVICE_TYPE_SWITCH;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t one, nvmlDevice_t other,
                                                 nvmlGpuTopologyLevel_t* level) {
  *level = one->ordinal / 2 == other->ordinal / 2 ? NVML_TOPOLOGY_SINGLE : NVML_TOPOLOGY_NODE;
  return NVML_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
