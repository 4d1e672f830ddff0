#include "threads/attention.h"

#include "io/machine.h"
#include "mmaemu/environment.h"
#include "numerics/matrices.h"

namespace mmaemu {

void detail::check_attention_fits(const AttentionProblem& problem) {
  const std::int64_t row_bytes = problem.size * info(problem.out_format()).bytes + 4;
  check_fits_in_memory("the output", static_cast<double>(problem.rows() * row_bytes));
}

AttentionResult detail::run_planned(const PlannedAttention& planned,
                                    const AttentionOperands& operands, const RunOptions& running) {
  const AttentionProblem& problem = planned.plan.problem();
  check_attention_fits(problem);
  const NewMatrix out = allocate_matrix(problem.out_format(), problem.rows(), problem.size);
  const NewMatrix lse = allocate_matrix(Format::fp32, problem.rows(), 1);
  RunReport report = run_attention(
      planned.plan, operands, {out.data, output_bytes(planned.plan)},
      {reinterpret_cast<float*>(lse.data), static_cast<std::size_t>(problem.rows())}, running);
  return {out.matrix, lse.matrix, planned, std::move(report)};
}

AttentionResult attention(const AttentionProblem& problem, const AttentionOperands& operands,
                          const AttentionOptions& options, const Execution& execution) {
  const GemmOptions found = with_environment(GemmOptions{.preset = options.preset,
                                                         .profile = options.profile,
                                                         .gpu = options.gpu,
                                                         .catalog = options.catalog},
                                             execution.device);
  AttentionOptions complete = options;
  complete.profile = found.profile;
  complete.catalog = found.catalog;
  complete.strict = options.strict || found.strict == true;
  return detail::run_planned(plan_attention(problem, complete), operands, run_options(execution));
}

}  // namespace mmaemu
