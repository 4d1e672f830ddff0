// AMD's GPUs: which preset models each, and how people and ROCm's tools spell them.
#pragma once

#include "mmaemu/profile.h"

namespace mmaemu::detail {

std::span<const Gpu> amd_gpus();

/// Nothing if the text names none. Throws UnsupportedFeatureError for one that is not modelled.
std::optional<Gpu> find_amd_gpu(std::string_view text);

/// Throws UnsupportedFeatureError, with the reason.
[[noreturn]] void refuse_cdna4(std::string_view what);

struct AmdArchitecture {
  std::string_view gfx;
  std::string_view family;
  std::string_view preset;  ///< empty if it is not modelled
};

/// That of a Gpu's gfx.
const AmdArchitecture& amd_architecture(std::string_view gfx);

}  // namespace mmaemu::detail
