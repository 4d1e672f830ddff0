// What backs each build of attention, on each GPU.
#pragma once

#include "attention/builds.h"

namespace mmaemu::detail {

struct AttentionEvidence {
  Maturity maturity;
  std::string text;
};

AttentionEvidence evidence_for(const Launch& launch, const Preset& preset, bool has_own_blocks);

}  // namespace mmaemu::detail
