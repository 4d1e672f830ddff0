#include "cublaslt/live_query.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <mutex>

#include "cublaslt/algorithms.h"
#include "cublaslt/workspaces.h"
#include "report/json.h"
#include "splitk/text_forms.h"

namespace mmaemu::cuda {
namespace {

std::optional<Heuristic> ask_or_pass(const Shape& shape, const Setting& setting, int alignment,
                                     int device) {
  try {
    const auto algorithm = ask_cublaslt(shape, setting, alignment, device);
    return algorithm ? std::optional(modelled_answer(*algorithm, shape, setting.kind))
                     : std::nullopt;
  } catch (const BackendUnavailableError&) {
    return std::nullopt;
  }
}

/// With one profile, of that name. `settings` are its other fields.
TableDescription describe_gpu(const std::string& name, int ordinal, detail::Json settings) {
  const Device device = present_device(ordinal);
  const std::string version = cublaslt_version();
  if (find_architecture(device.capability) == nullptr) {
    throw BackendUnavailableError(fmt::format("the {} is sm_{}, which no preset is known to model",
                                              device.name, device.capability));
  }
  const detail::Json platform{{"gpu", device.name},
                              {"capability", fmt::format("sm_{}", device.capability)},
                              {"sm_count", device.sm_count},
                              {"cublaslt", version}};
  settings["name"] = name;
  const detail::Json description{
      {"id", name}, {"platform", platform}, {"profiles", detail::Json::array({settings})}};
  return detail::parse_description(
      description.dump(-1, ' ', false, detail::Json::error_handler_t::replace));
}

detail::Json caller_settings(int device, std::optional<std::int64_t> workspace, int alignment) {
  const Workspaces of_torch = torch_workspaces(device, present_device(device, false).capability);
  detail::Json settings{{"workspace", workspace.value_or(of_torch.cublaslt)},
                        {"alignment", alignment},
                        {"caller", alignment == 0 ? "torch._scaled_mm" : "Transformer Engine"}};
  if (!workspace && alignment == 0) settings["mm_workspace"] = of_torch.cublas;
  return settings;
}

/// A program can change torch's workspaces as it runs.
Table own_table(int device) {
  const detail::Json settings = caller_settings(device, {}, 0);
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, Table> tables;
  const std::scoped_lock lock(mutex);
  const std::pair key(device, settings.dump());
  if (!tables.contains(key))
    tables.emplace(key,
                   detail::table_of(describe_gpu(std::string(present_gpu), device, settings), {}));
  return tables.at(key);
}

/// What shows, with no start of CUDA, that no GPU in the machine is the one that is wanted.
std::optional<Device> other_than(const Device& wanted) {
  const std::vector<Device> listed = listed_gpus();
  if (listed.empty() || wanted.name.empty()) return std::nullopt;
  if (std::ranges::count(listed, wanted.name, &Device::name) == 0) return listed[0];
  Device found = wanted;
  found.cublaslt = cublaslt_version_if_any();
  if (Profile{.device = wanted}.matches(found)) return std::nullopt;
  return Device{.name = found.name, .cublaslt = found.cublaslt};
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

LiveQuery present_query(const Device& wanted, int device) {
  std::optional<Device> gpu = other_than(wanted);
  if (!gpu) gpu = present_device(device, false);
  if (gpu->name == wanted.name && gpu->sm_count == wanted.sm_count) gpu = present_device(device);
  return {*gpu,
          [device](const Shape& shape, const Setting& setting, int alignment) {
            return ask_or_pass(shape, setting, alignment, device);
          },
          [device] { return own_table(device); }};
}

TableDescription describe_present_gpu(const std::string& name,
                                      std::optional<std::int64_t> workspace, int alignment) {
  return describe_gpu(name, 0, caller_settings(0, workspace, alignment));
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
