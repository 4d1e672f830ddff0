#include "mmaemu/trace.h"

#include <fmt/format.h>

#include "analysis/exact_sum.h"
#include "kernel/reference.h"
#include "mmaemu/dot.h"
#include "numerics/float_mode.h"
#include "support/memory.h"

namespace mmaemu {
namespace {

void check_traceable(const Plan& plan, std::int64_t row, std::int64_t column) {
  const Problem& problem = plan.problem();
  if (row < 0 || row >= problem.m || column < 0 || column >= problem.n) {
    throw InvalidArgumentError(fmt::format("there is no output [{}, {}]: the product is [{}, {}]",
                                           row, column, problem.m, problem.n));
  }
  const int chunk = plan.schedule().chunk;
  std::int64_t chains = 0;
  for (const Split& split : plan.schedule().splits) {
    chains += chunk != 0 ? detail::divide_up(split.size, chunk) : 1;
  }
  if (problem.k > max_trace_length || chains > max_traced_chains) {
    throw InvalidArgumentError(
        fmt::format("an output has {} products in {} chains; a trace takes at most {} in {}",
                    problem.k, chains, max_trace_length, max_traced_chains));
  }
}

}  // namespace

OutputTrace trace_output(const Plan& plan, const Matrix& a, const Matrix& b, std::int64_t row,
                         std::int64_t column) {
  const detail::Gemm gemm = detail::bind_operands(plan, a, b);
  check_traceable(plan, row, column);

  const detail::DefaultFloatMode float_mode;
  const Schedule& schedule = plan.schedule();
  OutputTrace trace{.splits = std::vector<SplitTrace>(schedule.splits.size())};
  trace.accumulator = detail::reference_accumulator(gemm, row, column, &trace);
  trace.scaled = detail::scale_accumulator(trace.accumulator, gemm.epilogue());
  trace.code = detail::output_code(gemm, trace.accumulator);

  for (std::size_t split = 0; split < trace.splits.size(); ++split) {
    for (ChainTrace& chain : trace.splits[split].chains) {
      detail::ExactSum sum;
      for (std::int64_t i = chain.first; i < chain.first + chain.size; ++i) {
        const std::int64_t k = schedule.k_of(schedule.splits[split], i);
        sum.add_product(a.value(row, k), b.value(k, column));
      }
      chain.exact = sum.value();
    }
  }
  return trace;
}

}  // namespace mmaemu
