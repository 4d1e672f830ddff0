#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "mmaemu/scaled_mm.h"
#include "mmaemu/version.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

constexpr std::string_view no_cuda = "this build has no CUDA backend";

template <class Items>
Json names_of(const Items& items) {
  Json names = Json::array();
  for (const auto& item : items) names.push_back(name(item));
  return names;
}

Json to_json(const Preset& preset) {
  Json modes = Json::array();
  for (const PresetMode& mode : preset.modes) {
    modes.push_back({{"inputs", names_of(mode.inputs)},
                     {"unit", cli::to_json(mode.unit)},
                     {"dot_maturity", name(mode.dot_maturity)},
                     {"fp16_dot_maturity", name(mode.fp16_dot_maturity)},
                     {"gemm_maturity", name(mode.gemm_maturity)},
                     {"slow_chunk", mode.slow_chunk ? Json(*mode.slow_chunk) : Json()},
                     {"schemes", names_of(mode.schemes)},
                     {"evidence", mode.evidence}});
  }
  return {{"name", preset.name}, {"modes", modes}};
}

void print_presets() {
  constexpr std::string_view columns = "{:<18}{:<12}{:>5}{:>4}{:>4}  {:<14}{:<14}{}";
  print(fmt::format(columns, "preset", "inputs", "block", "F", "R", "dot", "gemm", "split-K"));
  const auto name_of = [](auto item) { return name(item); };
  for (const Preset& preset : presets()) {
    std::string label = preset.name;
    for (const PresetMode& mode : preset.modes) {
      print(fmt::format(columns, std::exchange(label, ""), detail::join(mode.inputs, name_of),
                        mode.unit.block, mode.unit.term_bits, mode.unit.result_bits,
                        name(mode.dot_maturity), name(mode.gemm_maturity),
                        mode.schemes.empty() ? "none" : detail::join(mode.schemes, name_of)));
    }
  }
}

}  // namespace

ExitCode info_command(bool json) {
  const int threads = run_options().workers;
  std::vector<BackendStatus> all = backends();
  all.push_back({"cuda", false, std::string(no_cuda)});

  if (json) {
    Json result{{"version", version()}, {"threads", threads}};
    for (const BackendStatus& backend : all) {
      result["backends"].push_back(
          {{"name", backend.name}, {"available", backend.available}, {"reason", backend.reason}});
    }
    for (const Preset& preset : presets()) result["presets"].push_back(to_json(preset));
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
  print("");
  print_presets();
  return fine;
}

}  // namespace mmaemu::cli
