#include "attention/evidence.h"

namespace mmaemu::detail {

AttentionEvidence evidence_for(const Launch& launch, const Preset& preset, bool has_own_blocks) {
  if (!has_own_blocks || (launch.build.is_third && preset.name != "hopper"))
    return {Maturity::experimental, "none: no such kernel is known to exist"};
  return {Maturity::experimental,
          launch.build.is_third ? "its source and machine code, with no recording"
                                : "its machine code, interpreted on a CPU, with no recording"};
}

}  // namespace mmaemu::detail
