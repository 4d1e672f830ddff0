#include "attention/evidence.h"

#include <algorithm>

namespace mmaemu::detail {

AttentionEvidence evidence_for(const Launch& launch, const Preset& preset, bool has_own_blocks) {
  const auto has_it = [&](const Gpu& gpu) {
    return runs_on(launch.build, gpu.capability) && gpu.preset() == preset.name;
  };
  if (std::ranges::none_of(gpus(), has_it))
    return {Maturity::experimental,
            "none, since no known GPU runs this build with this arithmetic"};
  if (!has_own_blocks)
    return {Maturity::experimental, "none, since the build has other key blocks for this call"};
  return {Maturity::experimental,
          launch.build.is_third ? "its source and machine code, with no recording"
                                : "its machine code, interpreted on a CPU, with no recording"};
}

}  // namespace mmaemu::detail
