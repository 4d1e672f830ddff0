#include "probe/report_json.h"

#include "support/strings.h"

namespace mmaemu {

// nlohmann's own macro is for its unordered JSON alone before version 3.12.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define MMAEMU_JSON_FIELDS(Type, ...)                                                 \
  static void to_json(detail::Json& nlohmann_json_j, const Type& nlohmann_json_t) {   \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))          \
  }                                                                                   \
  static void from_json(const detail::Json& nlohmann_json_j, Type& nlohmann_json_t) { \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))        \
  }

// NOLINTEND(bugprone-macro-parentheses)
MMAEMU_JSON_FIELDS(NvLink, link, far_end, to_switch)
MMAEMU_JSON_FIELDS(GpuReport, name, uuid, pci_address, memory_bytes, capability, sm_count,
                   shared_per_block, shared_per_sm, largest_cluster, mig, pcie_generation,
                   pcie_width, nvlinks_known, nvlinks, has_watchdog)
MMAEMU_JSON_FIELDS(PeerReport, from, to, access, atomics, nvlink, path, measured, measured_note)
MMAEMU_JSON_FIELDS(Recommendation, topic, advice, reason)
MMAEMU_JSON_FIELDS(ProbeReport, unavailable, driver, cuda, nvrtc, cublaslt, notes, gpus, peers,
                   recommendations, cached)

detail::Json cuda::report_json(const ProbeReport& report) {
  detail::Json json = report;
  for (detail::Json& gpu : json["gpus"]) {
    gpu["architecture"] = nullptr;
    if (const Architecture* row = find_architecture(gpu["capability"])) {
      gpu["architecture"] = {{"family", row->family},
                             {"preset", row->preset},
                             {"formats", detail::split(row->formats, ' ')},
                             {"fp8_k", row->fp8_k},
                             {"clusters", row->clusters},
                             {"tensor_memory", row->tensor_memory},
                             {"lookup_table_b", row->lookup_table_b}};
    }
  }
  return json;
}

std::optional<ProbeReport> cuda::parse_report(const std::string& text) {
  try {
    return detail::Json::parse(text).get<ProbeReport>();
  } catch (const detail::Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace mmaemu
