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

/// With search.either_orientation, B's follows from the shapes, where they decide it. `format` is
/// the output's, if it is stated.
IdentifyRecord run_identify(ProductRequest request, const Tensor& out, std::optional<Format> format,
                            IdentifyOptions search, SpellOption spell);

}  // namespace mmaemu::detail
