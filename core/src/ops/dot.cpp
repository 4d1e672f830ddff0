#include "mmaemu/dot.h"

#include <fmt/format.h>

#include "kernel/backends.h"
#include "kernel/cpu_kernels.h"
#include "numerics/chain.h"
#include "numerics/float_mode.h"
#include "numerics/make_schedule.h"
#include "numerics/matrices.h"
#include "plan/extras.h"
#include "plan/recipe_mode.h"
#include "plan/target.h"

namespace mmaemu {
namespace {

void check_arguments(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
                     Format accumulator) {
  detail::check_dimension("the number of rows", a.rows);
  detail::check_dimension("K", a.columns);
  if (a.rows != b.rows || a.columns != b.columns) {
    throw InvalidArgumentError(
        fmt::format("A is [{}, {}] and B is [{}, {}]; both must be [rows, K]", a.rows, a.columns,
                    b.rows, b.columns));
  }
  if (!c) return;
  if (!(c->rows == 1 && c->columns == a.rows) && !(c->columns == 1 && c->rows == a.rows)) {
    throw InvalidArgumentError(
        fmt::format("C is [{}, {}]; it must hold one value for each of the {} rows", c->rows,
                    c->columns, a.rows));
  }
  if (c->format != accumulator) {
    throw InvalidArgumentError(
        fmt::format("C is {}, but the accumulator is {}", name(c->format), name(accumulator)));
  }
}

Inputs inputs_of(const Matrix& a, const Matrix& b, const DotOptions& options) {
  const GemmOptions as_gemm{.extras = {.block_scales_a = options.block_scales_a,
                                       .block_scales_b = options.block_scales_b},
                            .recipe = options.recipe};
  const Problem problem{a.rows, a.rows, a.columns, a.format, b.format};
  const Inputs inputs = detail::choose_inputs(problem, as_gemm);
  if (inputs.recipe == Recipe::tensorwise) return inputs;
  if (info(inputs.recipe).stage != ScaleStage::product || !options.block_scales_a ||
      !options.block_scales_b || options.accumulator != Format::fp32) {
    throw InvalidArgumentError(
        "a scaled dot product takes the recipe mx, nvfp4 or mxf4, block scales for both operands, "
        "and an fp32 accumulator");
  }
  detail::check_shapes(problem, inputs.recipe, as_gemm.extras);
  return inputs;
}

struct DotPlan {
  detail::Target target;
  Inputs inputs;
  PresetMode mode;
};

DotPlan plan_dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
                 const DotOptions& options) {
  DotPlan plan{detail::choose_unit_target(a.format, b.format,
                                          {.preset = options.preset,
                                           .profile = options.profile,
                                           .gpu = options.gpu,
                                           .catalog = options.catalog})};
  // A preset's units are all of one vendor.
  detail::check_accumulator(options.accumulator, a.format, plan.target.preset.modes[0].unit);
  check_arguments(a, b, c, options.accumulator);
  plan.inputs = inputs_of(a, b, options);
  plan.mode = detail::mode_for(plan.target.preset, a.format, b.format, plan.inputs);
  return plan;
}

std::uint32_t start_of_row(const std::optional<Matrix>& c, std::int64_t row) {
  if (!c) return 0;
  return c->rows == 1 ? c->code(0, row) : c->code(row, 0);
}

/// Null for the reference. A few products take it less time than a kernel's self-check does.
const detail::MicroKernel* tuned_kernel(const Plan& plan, const std::string& backend) {
  const auto [rows, same_rows, k, a, b] = plan.problem();
  if (backend == "auto" && rows * k < 1 << 16) return nullptr;
  const detail::Kernels* target = detail::Backends::built_in().choose(backend, plan).target;
  const detail::CpuKernel* taker = detail::dot_kernel_for(plan);
  return target != nullptr && taker != nullptr ? &(target->*taker->code) : nullptr;
}

std::uint32_t run_row(detail::Chain& chain, const Matrix& a, const Matrix& b,
                      const std::optional<Matrix>& c, std::int64_t row, const DotOptions& options,
                      Recipe recipe) {
  chain.start(start_of_row(c, row));
  const RecipeInfo& rule = info(recipe);
  detail::Number scale{1};
  for (std::int64_t k = 0; k < a.columns; ++k) {
    if (options.block_scales_a && options.block_scales_b) {
      scale = detail::scale_product(options.block_scales_a->code(row, k / rule.block),
                                    options.block_scales_b->code(row, k / rule.block),
                                    rule.scale_format);
    }
    chain.push(a.code(row, k), b.code(row, k), scale);
    detail::allow_interruption(row * a.columns + k);
  }
  return chain.finish();
}

/// A panel of rows at a time, on the kernel if there is one and the panel's data is for it.
Matrix run_rows(const detail::Gemm& lines, const std::optional<Matrix>& c,
                const DotOptions& options) {
  constexpr std::int64_t stride = 1 << 14;
  const auto& [a, b, plan] = std::tie(lines.a, lines.b, *lines.plan);
  detail::Chain chain(plan.unit(), a.format, b.format, options.accumulator);
  const detail::MicroKernel* kernel = tuned_kernel(plan, options.backend);
  const detail::NewMatrix d = detail::allocate_matrix(options.accumulator, 1, a.rows);
  const int bytes = info(options.accumulator).bytes;
  std::vector<float> sums(kernel != nullptr ? kernel->panel_width : 1);
  for (std::int64_t first = 0; first < a.rows; first += std::ssize(sums)) {
    const auto rows = static_cast<int>(std::min<std::int64_t>(std::ssize(sums), a.rows - first));
    bool is_done = kernel != nullptr;
    for (int i = 0; i < rows; ++i) sums[i] = detail::float_of(start_of_row(c, first + i));
    for (std::int64_t k = 0; is_done && k < a.columns; k += stride) {
      detail::InterruptionScope::check();
      [[maybe_unused]] const detail::RoundTowardZero rounding;
      is_done = kernel->dot(lines, {first, rows}, k, std::min(k + stride, a.columns), sums.data());
    }
    for (int i = 0; i < rows; ++i) {
      detail::store_code(d.data, first + i, bytes,
                         is_done
                             ? detail::bits_of(sums[i])
                             : run_row(chain, a, b, c, first + i, options, plan.inputs().recipe));
    }
    detail::InterruptionScope::check();
  }
  return d.matrix;
}

}  // namespace

DotResult dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
              const DotOptions& options) {
  auto [target, inputs, mode] = plan_dot(a, b, c, options);
  const auto use = options.accumulator == Format::fp16 ? detail::Use::fp16_dot : detail::Use::dot;
  if (inputs.recipe == Recipe::tensorwise)
    warn_of_maturity(target, mode, a.format, use, target.warnings);
  for (const Warning& warning : detail::experiment_warnings(inputs, {}, mode.unit.is_amd()))
    target.warnings.push_back(warning);

  const detail::DefaultFloatMode float_mode;
  const Plan plan = detail::make_plan(
      {a.rows, a.rows, a.columns, a.format, b.format}, mode.unit,
      detail::make_schedule(a.columns, a.format, {}, 0, Format::fp32, options.accumulator), {},
      inputs);
  const detail::Gemm lines{.plan = &plan,
                           .a = a,
                           .b = b,
                           .extras = {.block_scales_a = options.block_scales_a,
                                      .block_scales_b = options.block_scales_b}};
  Matrix d = run_rows(lines, c, options);
  return {std::move(d),  target.preset.name, mode.unit,   maturity_for(mode, use),
          mode.evidence, target.warnings,    target.notes};
}

std::vector<TraceStep> trace_dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
                                 std::int64_t row, const DotOptions& options) {
  const auto [target, inputs, mode] = plan_dot(a, b, c, options);
  if (row < 0 || row >= a.rows) {
    throw InvalidArgumentError(
        fmt::format("there is no row {}: there are {} rows, counted from 0", row, a.rows));
  }
  if (a.columns > max_trace_length) {
    throw InvalidArgumentError(
        fmt::format("K is {}; a trace takes at most {} products", a.columns, max_trace_length));
  }
  const detail::DefaultFloatMode float_mode;
  std::vector<TraceStep> trace;
  detail::Chain chain(mode.unit, a.format, b.format, options.accumulator, &trace);
  run_row(chain, a, b, c, row, options, inputs.recipe);
  return trace;
}

}  // namespace mmaemu
