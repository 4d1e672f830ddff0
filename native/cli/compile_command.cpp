#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/progress_bar.h"
#include "cuda/services.h"
#include "io/cache.h"
#include "mmaemu/scaled_mm.h"

namespace mmaemu::cli {

ExitCode compile_command(const CompileArguments& arguments) {
  const int capability = parse_gpu(arguments.gpu).capability;
  if (capability == 0) {
    throw UnsupportedFeatureError(
        "the kernels run on NVIDIA's GPUs alone. They can reproduce AMD's there, as the CPU can");
  }
  detail::check_cache_is_writable();
  const auto compiled = [&] {
    ProgressBar bar;
    RunOptions options = run_options({arguments.backend});
    options.progress = bar.as_progress();
    return cuda::compile_kernels(capability, options);
  }();
  Json kernels = Json::array();
  for (const auto& [backend, variant, bytes] : compiled) {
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
