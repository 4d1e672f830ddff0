#include "cublaslt/live_query.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cuda/services.h"
#include "report/json.h"
#include "splitk/text_forms.h"

namespace mmaemu::cuda {
namespace {

std::optional<Heuristic> ask_or_pass(const Shape& shape, const Setting& setting, int alignment) {
  try {
    const auto algorithm = ask_cublaslt(shape, setting, alignment);
    if (algorithm && algorithm->has_other_reduction()) {
      throw UnsupportedFeatureError(
          fmt::format("cuBLASLt runs {} with the reduction scheme {}, which is not modelled",
                      to_string(shape), algorithm->reduction_scheme));
    }
    return algorithm ? std::optional(algorithm->heuristic) : std::nullopt;
  } catch (const BackendUnavailableError&) {
    return std::nullopt;
  }
}

Table own_table() {
  static const Table table =
      detail::table_of(describe_present_gpu(std::string(present_gpu), default_workspace, 0), {});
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

TableDescription describe_present_gpu(const std::string& name, std::int64_t workspace,
                                      int alignment) {
  const Device device = present_device();
  const std::string version = cublaslt_version();
  const Architecture* architecture = find_architecture(device.capability);
  if (architecture == nullptr || architecture->fp8_k == 0) {
    throw BackendUnavailableError(
        fmt::format("the {} is sm_{}, {}", device.name, device.capability,
                    architecture ? "which has no FP8" : "which no preset is known to model"));
  }
  const detail::Json platform{{"gpu", device.name},
                              {"capability", fmt::format("sm_{}", device.capability)},
                              {"sm_count", device.sm_count},
                              {"cublaslt", version}};
  const detail::Json profile{
      {"name", name},
      {"workspace", workspace},
      {"alignment", alignment},
      {"caller", alignment == 0 ? "torch._scaled_mm" : "Transformer Engine"}};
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
