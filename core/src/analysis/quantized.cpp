#include "mmaemu/quantized.h"

#include <fmt/format.h>

#include <cmath>

#include "kernel/gemm_data.h"
#include "mmaemu/compressed.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "operand/choose_operand.h"
#include "plan/extras.h"
#include "support/memory.h"

namespace mmaemu {
namespace {

void check_uncompressed(const Quantized& operand) {
  if (operand.positions || operand.tables)
    throw InvalidArgumentError("the operand is compressed already");
}

}  // namespace

Matrix dense_codes(const Quantized& operand) {
  if (operand.tables) return decode_lookup({operand.codes, *operand.tables});
  return operand.positions ? expand_sparse({operand.codes, *operand.positions}) : operand.codes;
}

Quantized quantize(const Tensor& values, const QuantizeOptions& options) {
  const RecipeInfo& rule = info(options.recipe);
  if (options.in_tiles && rule.stage != ScaleStage::chain) {
    throw InvalidArgumentError("only block-wise scales can serve tiles",
                               {{"recipe", "blockwise", "for those"}});
  }
  const Operand operand = to_operand(values, {.format = options.format,
                                              .conversion = Conversion::quantize,
                                              .recipe = options.recipe,
                                              .in_tiles = options.in_tiles,
                                              .static_scale = options.scale,
                                              .signed_are_values = true});
  if (!operand.original && rule.recipe != Recipe::tensorwise) {
    detail::refuse_tensor(values,
                          fmt::format("it holds codes of {} already; quantising takes wider values",
                                      name(operand.codes.format)));
  }
  Quantized result{operand.codes, rule.recipe, operand.scale};
  (rule.block != 0 ? result.block_scales : result.line_scales) = operand.scales;
  return result;
}

Quantized pruned(Quantized a) {
  check_uncompressed(a);
  if (a.block_scales)
    throw InvalidArgumentError("a sparse operand has one scale or row-wise scales, not blocks");
  const SparseMatrix sparse = compress_sparse(a.codes, true);
  a.codes = sparse.values;
  a.positions = sparse.positions;
  return a;
}

Quantized packed_for_lookup(Quantized b) {
  check_uncompressed(b);
  const LookupMatrix packed = pack_lookup(b.codes);
  b.codes = packed.indices;
  b.tables = packed.tables;
  return b;
}

Tensor dequantize(const Quantized& operand) {
  const Matrix codes = dense_codes(operand);
  // The experts of a stack can each have a scale of their own, beside those of their blocks.
  const Extras extras{.row_scales = operand.line_scales, .block_scales_a = operand.block_scales};
  const Problem problem{codes.rows, 0, codes.columns};
  const RecipeInfo& rule = info(operand.recipe);
  detail::choose_inputs(
      problem,
      {.extras = operand.block_scales ? Extras{.block_scales_a = operand.block_scales} : extras,
       .recipe = operand.recipe});
  detail::check_shapes(problem, rule.recipe, extras);

  const detail::DefaultFloatMode float_mode;
  const auto values = detail::allocate(detail::checked_bytes(codes.rows, codes.columns, 8));
  for (std::int64_t row = 0; row < codes.rows && codes.columns > 0; ++row) {
    const double of_row = extras.row_scales ? detail::element_of(*extras.row_scales, row) : 1;
    double of_block = 1;
    for (std::int64_t k = 0; k < codes.columns; ++k) {
      if (const auto& blocks = operand.block_scales; blocks && k % rule.block == 0) {
        of_block = blocks->value(detail::scale_row(*blocks, codes.rows, row), k / rule.block);
        if (rule.recipe == Recipe::nvfp4) of_block = std::abs(of_block);
      }
      detail::store(values.get(), row * codes.columns + k,
                    codes.value(row, k) * of_block * of_row * operand.scale.value_or(1));
    }
  }
  return {ElementType::fp64, {codes.rows, codes.columns}, false, values.get(), values};
}

GemmOptions with_scales(GemmOptions options, const Quantized& a, const Quantized& b) {
  if (a.tables || b.positions)
    throw InvalidArgumentError("only A can be sparse, and only B can have lookup tables");
  if (const auto own = detail::recipe_of_pair(a.recipe, b.recipe); own && !options.recipe)
    options.recipe = detail::recipe_for_formats(*own, a.codes.format, b.codes.format);
  options.scale_a = a.scale.value_or(1);
  options.scale_b = b.scale.value_or(1);
  Extras& extras = options.extras;
  extras.row_scales = a.line_scales;
  extras.column_scales = b.line_scales;
  extras.block_scales_a = a.block_scales;
  extras.block_scales_b = b.block_scales;
  extras.a_positions = a.positions;
  extras.b_tables = b.tables;
  return options;
}

}  // namespace mmaemu
