// What cuBLASLt's description of an algorithm says of its arithmetic.
#pragma once

#include "cuda/services.h"

namespace mmaemu::cuda {

/// With its merge and its order of K. Throws UnsupportedFeatureError if they are not modelled.
/// Stream-K is left to the caller.
Heuristic modelled_answer(const Algorithm& algorithm, const Shape& shape, const CallKind& kind);

/// Whether that order is published. If not, it is taken as plain, and only a real GEMM can tell.
bool has_known_order(const Algorithm& algorithm);

}  // namespace mmaemu::cuda
