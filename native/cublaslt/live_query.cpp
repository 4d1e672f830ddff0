#include "cublaslt/live_query.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cublaslt/algorithms.h"
#include "report/json.h"
#include "splitk/text_forms.h"

namespace mmaemu::cuda {
namespace {

/// What torch gives cuBLASLt, and what it gives cuBLAS (CublasHandlePool.cpp).
constexpr std::int64_t torch_workspace = 1 << 20;
std::int64_t torch_mm_workspace(int capability) {
  const int major = capability / 10;
  return major == 9 || major == 10 || major == 12 ? 32 << 20 : 8'519'680;
}

std::optional<Heuristic> ask_or_pass(const Shape& shape, const Setting& setting, int alignment) {
  try {
    const auto algorithm = ask_cublaslt(shape, setting, alignment);
    return algorithm ? std::optional(modelled_answer(*algorithm, shape, setting.kind))
                     : std::nullopt;
  } catch (const BackendUnavailableError&) {
    return std::nullopt;
  }
}

Table own_table() {
  static const Table table =
      detail::table_of(describe_present_gpu(std::string(present_gpu), {}, 0), {});
  return table;
}

std::vector<std::string> differences(const Profile& profile, const Device& recorded,
                                     const Device& present) {
  std::vector<std::string> found;
  if (recorded.name != present.name) found.push_back("the name is not " + recorded.name);
  if (recorded.sm_count != present.sm_count)
    found.push_back(fmt::format("there are {} SMs, not {}", present.sm_count, recorded.sm_count));
  if (!profile.matches({recorded.name, 0, recorded.sm_count, present.cublaslt})) {
    found.push_back(fmt::format("cuBLASLt is {}, not {}",
                                present.cublaslt.empty() ? "missing" : present.cublaslt,
                                recorded.cublaslt));
  }
  return found;
}

}  // namespace

LiveQuery present_query(const Device& wanted) {
  const Device gpu = present_device(false);
  const bool could_match = gpu.name == wanted.name && gpu.sm_count == wanted.sm_count;
  return {could_match ? present_device() : gpu, ask_or_pass, own_table};
}

TableDescription describe_present_gpu(const std::string& name,
                                      std::optional<std::int64_t> workspace, int alignment) {
  const Device device = present_device();
  const std::string version = cublaslt_version();
  const Architecture* architecture = find_architecture(device.capability);
  if (architecture == nullptr) {
    throw BackendUnavailableError(fmt::format("the {} is sm_{}, which no preset is known to model",
                                              device.name, device.capability));
  }
  const detail::Json platform{{"gpu", device.name},
                              {"capability", fmt::format("sm_{}", device.capability)},
                              {"sm_count", device.sm_count},
                              {"cublaslt", version}};
  detail::Json profile{{"name", name},
                       {"workspace", workspace.value_or(torch_workspace)},
                       {"alignment", alignment},
                       {"caller", alignment == 0 ? "torch._scaled_mm" : "Transformer Engine"}};
  if (!workspace && alignment == 0) profile["mm_workspace"] = torch_mm_workspace(device.capability);
  const detail::Json description{
      {"id", name}, {"platform", platform}, {"profiles", detail::Json::array({profile})}};
  return detail::parse_description(
      description.dump(-1, ' ', false, detail::Json::error_handler_t::replace));
}

ProfileMatch match_profile(const Device& device, const Catalog& catalog) {
  ProfileMatch nearest{"", fmt::format("no profile is for an sm_{} GPU", device.capability)};
  std::size_t fewest = SIZE_MAX;
  for (const Profile& profile : catalog.profiles()) {
    if (profile.matches(device))
      return {profile.name, "the name, the SMs and cuBLASLt's version are that profile's"};
    if (!profile.device || profile.device->capability != device.capability) continue;
    const std::vector<std::string> found = differences(profile, *profile.device, device);
    if (found.size() >= fewest) continue;
    fewest = found.size();
    nearest.reason = fmt::format("the nearest is {}, but {}", profile.name, fmt::join(found, "; "));
  }
  return nearest;
}

}  // namespace mmaemu::cuda
