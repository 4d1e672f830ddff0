// Presets, profiles and backends.
#include "bindings/arguments.h"
#include "cuda/host_program.h"
#include "cuda/services.h"
#include "plan/target.h"

namespace mmaemu::python {
namespace {

using detail::Json;

nb::object describe_profile(const std::optional<std::string>& name,
                            std::optional<std::int64_t> workspace) {
  const GemmOptions options = with_environment(
      GemmOptions{.profile = name.value_or(""), .forgiving = false}, current_gpu());
  const auto platform = detail::choose_target({}, {}, options).platform;
  const std::string named = platform ? platform->profile.name : options.profile;
  return to_python(detail::to_json(options.catalog->profile(named, workspace)));
}

/// The profile, if there is one; the preset; the capability; and the wide formats that it takes.
nb::tuple describe_hardware(const nb::dict& given) {
  const GemmOptions options = in_environment(to_request({}, given)).options;
  const auto platform = detail::choose_target({}, {}, options).platform;
  const detail::GpuTarget target = detail::choose_gpu_target(options);
  std::vector<std::string> formats;
  for (const Format format : {Format::fp16, Format::bf16, Format::tf32}) {
    if (target.preset.find_mode(format, format) != nullptr) formats.emplace_back(name(format));
  }
  return nb::make_tuple(platform ? std::optional(platform->profile.name) : std::nullopt,
                        options.preset.empty() ? target.preset.name : options.preset,
                        target.capability, formats);
}

/// With no GPU named, it is the current one.
bool profile_matches(const std::string& name,
                     const std::optional<std::pair<std::string, int>>& gpu) {
  const Profile profile = user_catalog(current_gpu())->profile(name);
  try {
    Device device = cuda::present_device(current_gpu());
    if (gpu) std::tie(device.name, device.sm_count) = *gpu;
    return profile.matches(device);
  } catch (const BackendUnavailableError&) {
    return false;
  }
}

nb::object self_test(bool with_gpus) {
  Json list = Json::array();
  for (const auto& [device, backend, variant, outcome, reason] : selftest(with_gpus))
    list.push_back({device, backend, variant, name(outcome), reason});
  return to_python(list);
}

std::optional<cuda::Workspaces> ask_torch(int device) {
  const nb::gil_scoped_acquire with_gil;
  const auto told =
      ask_machine<std::optional<std::pair<std::int64_t, std::int64_t>>>("workspaces", device);
  return told ? std::optional(cuda::Workspaces{told->first, told->second}) : std::nullopt;
}

std::string ask_torch_version() {
  const nb::gil_scoped_acquire with_gil;
  return ask_machine<std::string>("torch_version");
}

}  // namespace

void bind_platforms(nb::module_& module) {
  cuda::host_program() = {ask_machine<std::vector<std::string>>("nvidia_folders"), ask_torch,
                          ask_torch_version};
  module.def("preset", [](const std::string& text) {
    return to_python(detail::to_json(parse_preset(text)));
  });
  module.def("habits", [](const nb::dict& given) {
    const detail::Habits habits = detail::habits_of(to_request({}, given).options);
    return nb::make_tuple(std::string(name(habits.fp8)), habits.is_amd);
  });
  module.def("hardware", describe_hardware);
  module.def("presets", [] { return to_python(detail::to_json_list(presets())); });
  module.def("options", [] { return to_python(detail::to_json_list(detail::call_options())); });
  module.def("recipes", [] { return to_python(detail::to_json_list(recipes())); });
  module.def("profile", describe_profile, nb::arg().none(), nb::arg().none());
  module.def("profiles",
             [] { return to_python(detail::to_json_list(user_catalog()->profiles())); });
  module.def("profile_matches", profile_matches, nb::arg(), nb::arg().none());
  module.def("cpu_backends", [] { return to_python(detail::to_json_list(backends())); });
  module.def("cuda_backends",
             [](int device) { return to_python(detail::to_json_list(cuda_backends(device))); });
  module.def("selftest", self_test);
}

}  // namespace mmaemu::python
