// What NVML knows. It numbers GPUs its own way, so they are found by PCI address.
#pragma once

#include <string>

#include "mmaemu/probe.h"

namespace mmaemu::cuda {

/// "570.86.15". Throws BackendUnavailableError without NVML.
std::string driver_release();

/// The driver, as closely as it can be told: for keys of the cache.
std::string driver_identity();

/// Fills in MIG, PCIe and NVLink, as far as NVML answers. Throws BackendUnavailableError without
/// it.
void add_topology(ProbeReport& report);

}  // namespace mmaemu::cuda
