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
  const GemmCall call{plan, a, b, out, extras};
  return run_gemms({&call, 1}, options)[0];
}

std::vector<RunReport> run_gemms(std::span<const GemmCall> calls, const RunOptions& options) {
  std::vector<detail::Gemm> gemms;
  for (const auto& [plan, a, b, out, extras] : calls) {
    gemms.emplace_back(detail::bind_host_operands(plan, a, b, extras)).out = out.data();
    if (out.size() != output_bytes(plan)) {
      throw InvalidArgumentError(fmt::format("the output has {} bytes, but the plan needs {}",
                                             out.size(), output_bytes(plan)));
    }
  }
  return detail::run_bound(std::move(gemms), options);
}

}  // namespace mmaemu
