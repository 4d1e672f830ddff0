// From one of a product's tensors to its codes, scales and compressed form.
#pragma once

#include "request/request.h"

namespace mmaemu::detail {

struct Loaders {
  LoadTensor elements;  ///< for A and B themselves
  Remote companions;    ///< for their scales
};

/// The operand has its rows along K. What goes with it is added to `options`.
Input prepare_operand(const Request& request, Side side, Recipe recipe, const Habits& habits,
                      std::int64_t k, SpellOption spell, const Loaders& load, GemmOptions& options);

}  // namespace mmaemu::detail
