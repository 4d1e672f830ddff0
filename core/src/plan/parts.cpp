#include "plan/parts.h"

#include <fmt/format.h>

#include "numerics/float_mode.h"
#include "numerics/make_schedule.h"
#include "plan/extras.h"
#include "plan/planner.h"

namespace mmaemu {
namespace detail {
namespace {

void check_same(std::string_view what, std::string_view planned, std::string_view given) {
  if (planned == given) return;
  throw InvalidArgumentError(
      fmt::format("the plan has {} = {}, and the call {}", what, planned, given));
}

void check_both(std::string_view what, bool planned, bool given) {
  if (planned == given) return;
  throw InvalidArgumentError(fmt::format("only the {} has {}", planned ? "plan" : "call", what));
}

}  // namespace

Plan make_plan(const Problem& problem, const Unit& unit, Schedule schedule,
               const Epilogue& epilogue, const Inputs& inputs) {
  Plan plan;
  plan.problem_ = problem;
  plan.unit_ = unit;
  plan.schedule_ = std::move(schedule);
  plan.epilogue_ = epilogue;
  plan.inputs_ = inputs;
  return plan;
}

void check_part(const Plan& whole, std::int64_t m, std::int64_t n) {
  const Problem& problem = whole.problem();
  if (m < 0 || m > problem.m || n < 0 || n > problem.n) {
    throw InvalidArgumentError(fmt::format("a [{}, {}] output is no part of the plan's [{}, {}]", m,
                                           n, problem.m, problem.n));
  }
  if (whole.inputs().lookup_b && n != problem.n) {
    throw InvalidArgumentError(
        fmt::format("columns of B share their lookup tables, so a part has all {} of them, not {}",
                    problem.n, n));
  }
}

Plan part_for_call(const Plan& whole, const Problem& problem, GemmOptions options) {
  check_part(whole, problem.m, problem.n);
  check_same("K", fmt::to_string(whole.problem().k), fmt::to_string(problem.k));
  check_same("a_format", name(whole.problem().a_format), name(problem.a_format));
  check_same("b_format", name(whole.problem().b_format), name(problem.b_format));
  options.recipe = whole.inputs().recipe;
  // A part's one row can have a single scale, where the whole has a vector.
  const Inputs inputs = choose_inputs(problem, options);
  check_shapes(problem, inputs.recipe, options.extras);
  check_both("a starting accumulator", whole.inputs().c, inputs.c);
  check_both("sparse A", whole.inputs().sparse_a, inputs.sparse_a);
  check_both("lookup-table B", whole.inputs().lookup_b, inputs.lookup_b);

  const DefaultFloatMode float_mode;
  const Epilogue own = choose_epilogue(problem, inputs, options, whole.unit().is_amd());
  Epilogue epilogue = options.accumulate ? own : whole.epilogue();
  if (!options.accumulate) check_both("a bias", whole.inputs().bias, inputs.bias);
  check_same("out_dtype", name(epilogue.format), name(own.format));
  epilogue.alpha = own.alpha;
  epilogue.scale_a = own.scale_a;
  epilogue.scale_b = own.scale_b;
  epilogue.result_scale = own.result_scale;
  return make_plan(problem, whole.unit(), whole.schedule(), epilogue, inputs);
}

Plan with_split(const Plan& plan, const SplitK& split, Format output) {
  const Schedule& own = plan.schedule();
  return make_plan(plan.problem(), plan.unit(),
                   make_schedule(plan.depth(), plan.problem().a_format, split, own.chunk, output,
                                 own.accumulator),
                   plan.epilogue(), plan.inputs());
}

}  // namespace detail

Plan Plan::part(std::int64_t m, std::int64_t n) const {
  detail::check_part(*this, m, n);
  Plan part = *this;
  part.problem_.m = m;
  part.problem_.n = n;
  return part;
}

}  // namespace mmaemu
