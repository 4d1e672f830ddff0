// A present GPU as planning and tables see it. These throw BackendUnavailableError without one.
#pragma once

#include <string>

#include "mmaemu/catalog.h"

namespace mmaemu::cuda {

/// It starts CUDA only if the machine may have the GPU and the cuBLASLt that are wanted.
LiveQuery present_query(const Device& wanted, int device);

/// The first GPU, with one profile of that name, no envelope and nothing verified. The default
/// workspaces are torch's.
TableDescription describe_present_gpu(const std::string& name,
                                      std::optional<std::int64_t> workspace, int alignment);

/// In words: the profile that the device matches, or how it differs from the nearest.
struct ProfileMatch {
  std::string profile;  ///< empty if none matches
  std::string reason;
};
ProfileMatch match_profile(const Device& device, const Catalog& catalog);

}  // namespace mmaemu::cuda
