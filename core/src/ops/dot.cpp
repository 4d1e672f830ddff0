#include "mmaemu/dot.h"

#include <fmt/format.h>

#include "numerics/chain.h"
#include "numerics/float_mode.h"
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
  if (accumulator != Format::fp32 && accumulator != Format::fp16) {
    throw InvalidArgumentError(
        fmt::format("the accumulator is fp32 or fp16, not {}", name(accumulator)));
  }
  if (accumulator == Format::fp16 &&
      info(a.format).exponent_bits > info(accumulator).exponent_bits) {
    throw UnsupportedFeatureError(
        fmt::format("no tensor core sums {} products in fp16", name(a.format)),
        {{"accumulator", "fp32", "with these inputs"}});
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

detail::Target target_of(const Matrix& a, const Matrix& b, const DotOptions& options) {
  return detail::choose_unit_target(a.format, b.format,
                                    {.preset = options.preset,
                                     .profile = options.profile,
                                     .gpu = options.gpu,
                                     .catalog = options.catalog});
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

std::uint32_t run_row(detail::Chain& chain, const Matrix& a, const Matrix& b,
                      const std::optional<Matrix>& c, std::int64_t row, const DotOptions& options,
                      Recipe recipe) {
  std::uint32_t start = 0;
  if (c) start = c->rows == 1 ? c->code(0, row) : c->code(row, 0);
  chain.start(start);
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

}  // namespace

DotResult dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
              const DotOptions& options) {
  check_arguments(a, b, c, options.accumulator);
  detail::Target target = target_of(a, b, options);
  const Inputs inputs = inputs_of(a, b, options);
  const PresetMode mode = detail::mode_for(target.preset, a.format, b.format, inputs);
  const auto use = options.accumulator == Format::fp16 ? detail::Use::fp16_dot : detail::Use::dot;
  if (inputs.recipe == Recipe::tensorwise)
    warn_of_maturity(target, mode, a.format, use, target.warnings);
  for (const Warning& warning : detail::experiment_warnings(inputs, {}))
    target.warnings.push_back(warning);

  const detail::DefaultFloatMode float_mode;
  detail::Chain chain(mode.unit, a.format, b.format, options.accumulator);
  Matrix d =
      detail::build_matrix(options.accumulator, 1, a.rows, [&](std::int64_t, std::int64_t row) {
        return run_row(chain, a, b, c, row, options, inputs.recipe);
      });
  return {std::move(d),  target.preset.name, mode.unit,   maturity_for(mode, use),
          mode.evidence, target.warnings,    target.notes};
}

std::vector<TraceStep> trace_dot(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
                                 std::int64_t row, const DotOptions& options) {
  check_arguments(a, b, c, options.accumulator);
  if (row < 0 || row >= a.rows) {
    throw InvalidArgumentError(
        fmt::format("there is no row {}: there are {} rows, counted from 0", row, a.rows));
  }
  if (a.columns > max_trace_length) {
    throw InvalidArgumentError(
        fmt::format("K is {}; a trace takes at most {} products", a.columns, max_trace_length));
  }
  const Inputs inputs = inputs_of(a, b, options);
  const Unit unit =
      detail::mode_for(target_of(a, b, options).preset, a.format, b.format, inputs).unit;
  const detail::DefaultFloatMode float_mode;
  std::vector<TraceStep> trace;
  detail::Chain chain(unit, a.format, b.format, options.accumulator, &trace);
  run_row(chain, a, b, c, row, options, inputs.recipe);
  return trace;
}

}  // namespace mmaemu
