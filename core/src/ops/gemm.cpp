#include "mmaemu/gemm.h"

#include <fmt/format.h>

#include "kernel/queue.h"
#include "numerics/matrices.h"

namespace mmaemu {

std::size_t output_bytes(const Plan& plan) {
  return detail::checked_bytes(plan.problem().m, plan.problem().n,
                               info(plan.epilogue().format).bytes);
}

RunReport run_gemm(const Plan& plan, const Matrix& a, const Matrix& b, std::span<std::byte> out,
                   const RunOptions& options) {
  return run_gemm(plan, a, b, Extras{}, out, options);
}

RunReport run_gemm(const Plan& plan, const Matrix& a, const Matrix& b, const Extras& extras,
                   std::span<std::byte> out, const RunOptions& options) {
  detail::Gemm gemm = detail::bind_host_operands(plan, a, b, extras);
  gemm.out = out.data();
  if (out.size() != output_bytes(plan)) {
    throw InvalidArgumentError(fmt::format("the output has {} bytes, but the plan needs {}",
                                           out.size(), output_bytes(plan)));
  }
  return detail::run_bound({std::move(gemm)}, options)[0];
}

}  // namespace mmaemu
