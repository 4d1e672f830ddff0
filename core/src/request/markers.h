// What a checkpoint declares of a tensor's layout, where names and shapes cannot show it.
#pragma once

#include "request/layouts.h"

namespace mmaemu::detail {

struct Marking {
  bool is_marked = false;        ///< it is declared quantised, so it has scales
  std::optional<Format> format;  ///< of its bytes
  std::optional<Recipe> recipe;
  bool is_high_first = false;  ///< FP4 with the lower k in the high bits
  bool is_swizzled = false;
  bool may_lack_tensor_scale = false;  ///< though it is NVFP4
};

/// From this library's own record, ComfyUI's markers or torchao's. Throws InvalidArgumentError for
/// a layout that is declared and not known.
Marking marking_of(Shards& shards, const std::string& name, const Family& family);

}  // namespace mmaemu::detail
