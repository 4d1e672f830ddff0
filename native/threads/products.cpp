#include "threads/products.h"

#include "cuda/dispatch.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "numerics/matrices.h"

namespace mmaemu::detail {

std::pair<Matrix, RunReport> run_plan(const Plan& plan, const Matrix& a, const Matrix& b,
                                      const Extras& extras, const RunOptions& running) {
  Gemm gemm = bind_host_operands(plan, a, b, extras);
  check_fits_in_memory("the output", static_cast<double>(output_bytes(plan)));
  const NewMatrix out = allocate_matrix(plan.epilogue().format, a.rows, b.columns);
  gemm.out = out.data;
  return {out.matrix, cuda::run_anywhere({gemm}, running)};
}

RunReport run_batch(const Batch& batch, const PreparedProduct& prepared, const Plan& tallest,
                    SpellOption spell, std::byte* out, const RunOptions& running) {
  BoundBatch bound = bind_batch(batch, tallest, spell, out, &prepared);
  return cuda::run_anywhere(std::move(bound.gemms), running);
}

Request for_search(Request request) {
  if (!request.options.profile.empty()) request.options.catalog = user_catalog(request.device);
  return request;
}

IdentifyRecord identify_here(Request request, const Tensor& out, const IdentifyOptions& search,
                             SpellOption spell) {
  return run_identify(for_search(std::move(request)), out, search, spell);
}

}  // namespace mmaemu::detail
