// From a user's tensors to identify(), with what they leave open tried each way.
#pragma once

#include "mmaemu/identify.h"
#include "request/product.h"

namespace mmaemu::detail {

struct IdentifyRecord {
  PreparedProduct product;
  Input out;
  Identification result;
};

/// Of `search`, it reads `run` and `either_orientation`. With that, B's follows from the shapes,
/// where they decide it.
IdentifyRecord run_identify(Request request, const Tensor& out, IdentifyOptions search,
                            SpellOption spell);

}  // namespace mmaemu::detail
