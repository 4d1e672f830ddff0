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
                         std::int64_t column, const Extras& extras) {
  const detail::Gemm gemm = detail::bind_host_operands(plan, a, b, extras);
  check_traceable(plan, row, column);

  const detail::DefaultFloatMode float_mode;
  const Schedule& schedule = plan.schedule();
  OutputTrace trace{.splits = std::vector<SplitTrace>(schedule.splits.size())};
  trace.accumulator = detail::reference_accumulator(gemm, row, column, &trace);
  trace.scaled = detail::scaled_output(gemm, row, column, trace.accumulator);
  trace.code = detail::output_code(trace.scaled, gemm.epilogue());
  // Block-wise scales meet a chain's result, and not its products.
  const bool scales_chains = info(plan.inputs().recipe).stage == ScaleStage::chain;
  const detail::Gemm products{&plan,  gemm.a,
                              gemm.b, nullptr,
                              false,  scales_chains ? Extras{.b_tables = extras.b_tables} : extras};
  for (std::size_t split = 0; split < trace.splits.size(); ++split) {
    for (ChainTrace& chain : trace.splits[split].chains) {
      detail::ExactSum sum;
      for (std::int64_t i = chain.first; i < chain.first + chain.size; ++i) {
        const std::int64_t k = gemm.k_of_stored(row, schedule.k_of(schedule.splits[split], i));
        sum.add_product(products.scaled_value(detail::Side::a, row, k),
                        products.scaled_value(detail::Side::b, column, k));
      }
      chain.exact = sum.value();
    }
  }
  return trace;
}

}  // namespace mmaemu
