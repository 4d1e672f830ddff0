#include "plan/extras.h"

#include <fmt/format.h>

#include "numerics/matrices.h"
#include "operand/compressed_elements.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

void check_vector(std::string_view what, const std::optional<Matrix>& vector, char letter,
                  std::int64_t size) {
  if (!vector || (size_of(*vector) == size && (vector->rows == 1 || vector->columns == 1))) return;
  throw InvalidArgumentError(
      fmt::format("{} must be {} = {} values in a row or a column, not [{}, {}]", what, letter,
                  size, vector->rows, vector->columns));
}

Recipe choose_recipe(const Problem& problem, const GemmOptions& options) {
  const Extras& extras = options.extras;
  const auto& blocks = extras.block_scales_b ? extras.block_scales_b : extras.block_scales_a;
  const bool has_lines = extras.row_scales || extras.column_scales;
  Recipe recipe = has_lines ? Recipe::rowwise : Recipe::tensorwise;
  if (blocks) {
    recipe = recipe_for_formats(recipe_of_block_scales(blocks->format, blocks->columns, problem.k),
                                problem.a_format, problem.b_format);
  }
  if (options.recipe) recipe = recipe_given(*options.recipe, recipe);
  if (has_lines && !is_rowwise(recipe)) {
    throw InvalidArgumentError(
        fmt::format("the recipe {} takes one number as an operand's scale; only rowwise and "
                    "rowwise-swapped take M or N",
                    name(recipe)));
  }
  if (blocks && info(recipe).block == 0) {
    throw InvalidArgumentError(fmt::format(
        "the recipe {} has no block scales; blockwise, blockwise-cutlass, mx, nvfp4 and mxf4 have",
        name(recipe)));
  }
  return recipe;
}

}  // namespace

Recipe recipe_of_block_scales(std::optional<Format> format, std::int64_t blocks, std::int64_t k) {
  if (format == Format::e4m3) return Recipe::nvfp4;
  const auto fits = [&](Recipe recipe) { return blocks == divide_up(k, info(recipe).block); };
  const bool are_floats = format && format != Format::ue8m0;
  if (are_floats && fits(Recipe::blockwise)) return Recipe::blockwise;
  const Recipe by_16 = format == Format::ue8m0 ? Recipe::mxf4_16 : Recipe::nvfp4;
  for (const Recipe recipe : {Recipe::mxf4, by_16, Recipe::blockwise}) {
    if (fits(recipe)) return recipe;
  }
  return are_floats ? Recipe::blockwise : Recipe::mxf4;
}

std::optional<Recipe> recipe_of_pair(Recipe of_a, Recipe of_b) {
  for (const Recipe recipe : {of_b, of_a}) {
    if (info(recipe).block != 0) return recipe;
  }
  if (of_a == Recipe::rowwise_swapped || of_b == Recipe::rowwise_swapped)
    return Recipe::rowwise_swapped;
  return std::nullopt;
}

Inputs choose_inputs(const Problem& problem, const GemmOptions& options) {
  const Extras& extras = options.extras;
  const Inputs inputs{.recipe = choose_recipe(problem, options),
                      .bias = extras.bias.has_value(),
                      .row_scales = extras.row_scales.has_value(),
                      .column_scales = extras.column_scales.has_value(),
                      .c = extras.c.has_value(),
                      .sparse_a = options.sparse_a || extras.a_positions,
                      .lookup_b = options.lookup_b || extras.b_tables};
  if ((inputs.row_scales && options.scale_a != 1) ||
      (inputs.column_scales && options.scale_b != 1)) {
    throw InvalidArgumentError("an operand has one scale or row-wise scales, not both");
  }
  if (inputs.recipe == Recipe::rowwise_swapped &&
      options.scale_order.value_or(ScaleOrder::b_first) != ScaleOrder::b_first) {
    throw InvalidArgumentError("rowwise-swapped applies B's scale first",
                               {{"recipe", "rowwise", "with another order"}});
  }
  if (options.restart && (options.fast || *options.restart < 1)) {
    throw InvalidArgumentError(options.fast
                                   ? "fast accumulation never restarts; give one of the two"
                                   : "a chain restarts after 1 element or more");
  }
  check_compressible(problem.k, inputs.sparse_a, inputs.lookup_b);
  return inputs;
}

void check_block_scales(std::string_view operand, const std::optional<Matrix>& scales,
                        Recipe recipe, std::int64_t lines, std::int64_t k) {
  if (!scales) return;
  const RecipeInfo& rule = info(recipe);
  const bool takes_tiles = rule.stage == ScaleStage::chain;
  const std::int64_t blocks = divide_up(k, rule.block);
  const std::int64_t tiles = takes_tiles ? divide_up(lines, lines_in_scale_tile) : lines;
  if (scales->columns != blocks || (scales->rows != lines && scales->rows != tiles)) {
    throw InvalidArgumentError(fmt::format(
        "{}'s block scales are [{}, {}]; {} has one for each {} of K = {}, so they must be [{}, "
        "{}]{}",
        operand, scales->rows, scales->columns, rule.name, rule.block, k, lines, blocks,
        tiles != lines ? fmt::format(", or [{}, {}] for tiles of 128 x 128", tiles, blocks)
                       : ", neither padded nor swizzled"));
  }
  if (!takes_tiles && scales->format != rule.scale_format) {
    throw InvalidArgumentError(fmt::format("{}'s block scales are {}; those of {} are {}", operand,
                                           name(scales->format), rule.name,
                                           name(rule.scale_format)));
  }
}

void check_shapes(const Problem& problem, Recipe recipe, const Extras& extras) {
  const auto [m, n, k, a, b] = problem;
  check_vector("the bias", extras.bias, 'N', n);
  check_vector("A's row-wise scales", extras.row_scales, 'M', m);
  check_vector("B's row-wise scales", extras.column_scales, 'N', n);
  check_block_scales("A", extras.block_scales_a, recipe, m, k);
  check_block_scales("B", extras.block_scales_b, recipe, n, k);
  if (extras.c)
    check_matrix("the starting accumulator", *extras.c, Format::fp32, "fp32 [M, N]", m, n);
  if (extras.a_positions) check_shape_of_positions(*extras.a_positions, m, k);
  if (extras.b_tables) check_shape_of_tables(*extras.b_tables, n, k);
}

Problem problem_of(const Matrix& a, const Matrix& b, const Extras& extras) {
  return {a.rows, b.columns, a.columns * (extras.a_positions ? 2 : 1), a.format, b.format};
}

}  // namespace mmaemu::detail
