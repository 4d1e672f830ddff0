// What the command and Python both do on this machine with a product.
#pragma once

#include <utility>

#include "mmaemu/gemm.h"
#include "request/batch.h"
#include "request/identify_request.h"

namespace mmaemu::detail {

/// run_gemm() on any backend, into a new matrix that fits in memory.
std::pair<Matrix, RunReport> run_plan(const Plan& plan, const Matrix& a, const Matrix& b,
                                      const Extras& extras, const RunOptions& running);

/// All members on any backend, in one run. The tallest is prepared and planned already. `out` has
/// room for the batch's rows and columns.
RunReport run_batch(const Batch& batch, const PreparedProduct& prepared, const Plan& tallest,
                    SpellOption spell, std::byte* out, const RunOptions& running);

/// With the user's tables. A profile from the environment does not limit a search.
Request for_search(Request request);

/// run_identify() for that.
IdentifyRecord identify_here(Request request, const Tensor& out, const IdentifyOptions& search,
                             SpellOption spell);

}  // namespace mmaemu::detail
