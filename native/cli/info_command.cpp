#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cublaslt/live_query.h"
#include "cuda/services.h"
#include "mmaemu/environment.h"
#include "mmaemu/scaled_mm.h"
#include "mmaemu/version.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

/// Null if there is no GPU.
Json present_gpu_json() {
  try {
    const Device device = cuda::present_device();
    const auto [profile, reason] = cuda::match_profile(device, *user_catalog());
    return {{"name", device.name},
            {"capability", fmt::format("sm_{}", device.capability)},
            {"sm_count", device.sm_count},
            {"cublaslt", device.cublaslt},
            {"profile", profile.empty() ? Json() : Json(profile)},
            {"reason", reason}};
  } catch (const BackendUnavailableError&) {
    return {};
  }
}

void print_profiles(const std::vector<Profile>& profiles) {
  const auto print_row = [](auto... cells) {
    print(detail::trim(fmt::format("{:<27} {:<14} {:<13}{:<13}{:<10} {}", cells...)));
  };
  print_row("profile", "preset", "maturity", "split-K", "workspace", "platform");
  for (const Profile& profile : profiles) {
    print_row(profile.name, profile.preset, name(profile.maturity),
              profile.split_maturity ? name(*profile.split_maturity) : "none",
              profile.workspace ? detail::size_text(*profile.workspace) : "",
              profile.device ? profile.caller + " on " + profile.device->name : "");
  }
}

void print_presets() {
  constexpr std::string_view columns = "{:<18}{:<19}{:>5}{:>4}{:>4}  {:<14}{:<14}{}";
  print(fmt::format(columns, "preset", "inputs", "block", "F", "R", "dot", "gemm", "split-K"));
  const auto name_of = [](auto item) { return name(item); };
  for (const Preset& preset : presets()) {
    std::string label = preset.name;
    for (const PresetMode& mode : preset.modes) {
      print(fmt::format(
          columns, std::exchange(label, ""),
          mode.inputs.size() > 2 ? "FP8, FP6, FP4" : detail::join(mode.inputs, name_of),
          mode.unit.block, mode.unit.term_bits != 0 ? std::to_string(mode.unit.term_bits) : "-",
          mode.unit.result_bits, name(mode.dot_maturity), name(mode.gemm_maturity),
          mode.schemes.empty() ? "none" : detail::join(mode.schemes, name_of)));
    }
  }
}

void print_recipes() {
  const auto print_row = [](auto... cells) {
    print(detail::trim(fmt::format("{:<19}{:<21}{}", cells...)));
  };
  print_row("recipe", "scales", "evidence");
  for (const RecipeInfo& rule : recipes().subspan(1)) {
    print_row(rule.name,
              fmt::format("{} for each {}", name(rule.scale_format),
                          rule.block != 0 ? std::to_string(rule.block) : "row"),
              rule.evidence);
  }
}

}  // namespace

ExitCode info_command(bool json) {
  const int threads = run_options().workers;
  const std::vector<Profile> profiles = user_catalog()->profiles();
  std::vector<BackendStatus> all = backends();
  std::ranges::move(cuda_backends(), std::back_inserter(all));
  const Json gpu = present_gpu_json();

  if (json) {
    Json result{{"version", version()}, {"threads", threads}};
    result["backends"] = detail::to_json_list(all);
    result["gpu"] = gpu;
    result["presets"] = detail::to_json_list(presets());
    result["options"] = detail::to_json_list(detail::call_options());
    result["recipes"] = detail::to_json_list(recipes());
    result["profiles"] = detail::to_json_list(profiles);
    result["gpus"] = detail::gpus_json();
    print_json(result);
    return fine;
  }

  print_field("version", version());
  print_field("threads", std::to_string(threads));
  const char* label = "backends";
  for (const BackendStatus& backend : all) {
    print_field(
        std::exchange(label, ""),
        fmt::format("{:<12}{}", backend.name, backend.available ? "ready" : backend.reason));
  }
  if (!gpu.is_null()) {
    const auto text = [&](const char* key) { return gpu[key].get<std::string>(); };
    print_field("GPU", text("name") + (gpu["profile"].is_null()
                                           ? " matches no profile"
                                           : " matches the profile " + text("profile")));
    print_field("", text("reason"));
  }
  print("");
  print_presets();
  print("");
  print_recipes();
  print("");
  print_profiles(profiles);
  return fine;
}

}  // namespace mmaemu::cli
