#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cuda/services.h"
#include "mmaemu/scaled_mm.h"

namespace mmaemu::cli {

ExitCode compile_command(const CompileArguments& arguments) {
  const int capability = parse_gpu(arguments.gpu).capability;
  Json kernels = Json::array();
  for (const auto& [backend, variant, bytes] :
       cuda::compile_kernels(capability, run_options({arguments.backend}))) {
    kernels.push_back({{"backend", backend}, {"variant", variant}, {"bytes", bytes}});
    if (!arguments.json) print_field("compiled", fmt::format("{}, {}", backend, variant));
  }
  if (arguments.json) {
    print_json({{"capability", fmt::format("sm_{}", capability)},
                {"nvrtc", cuda::nvrtc_version()},
                {"kernels", kernels}});
  } else {
    print_field("for", fmt::format("sm_{}, by NVRTC {}", capability, cuda::nvrtc_version()));
  }
  return fine;
}

}  // namespace mmaemu::cli
