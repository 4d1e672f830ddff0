#include "request/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/choose_operand.h"
#include "kernel/gemm_data.h"
#include "numerics/float_mode.h"
#include "plan/extras.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

/// What NAME_scale and NAME_scale_inv are shows in their type and shape.
void adopt_scales(const Tensor& scales, StoredOperand& operand) {
  const std::int64_t count = scales.rows() * scales.columns();
  const bool is_vector = scales.shape.size() < 2 || scales.columns() == 1;
  if (element_bytes(scales.type) > 1 &&
      (count == 1 || (is_vector && count == operand.elements.rows()))) {
    operand.set_scales(scales);
  } else {
    operand.block_scales = scales;
  }
}

Matrix one_float(float value) {
  return build_matrix(Format::fp32, 1, 1, [&](std::int64_t, std::int64_t) {
    return std::bit_cast<std::uint32_t>(value);
  });
}

NamedMatrix stored_as(std::string name, const Matrix& matrix, std::vector<std::int64_t> shape,
                      bool is_raw = false) {
  if (!shape.empty()) shape.back() = matrix.columns;
  return {std::move(name), matrix, std::move(shape), is_raw};
}

Matrix expanded_codes(const StoredOperand& operand, std::optional<Recipe> recipe) {
  if (operand.tables) {
    const Matrix indices = bytes_in(operand.elements);
    return decode_lookup({indices, tables_of(*operand.tables, indices.columns / 3 * 8)});
  }
  const auto format = implied_format(operand, recipe, true);
  if (!format && is_bit_pattern(operand.elements.type)) {
    refuse_tensor(operand.elements, "the file does not say its codes' format",
                  {{"format", "e4m3", "(or another) to state it"}});
  }
  Matrix codes =
      to_operand(operand.elements, {format ? format : format_of(operand.elements.type)}).codes;
  return operand.positions ? expand_sparse({codes, positions_of(*operand.positions, codes.columns)})
                           : codes;
}

}  // namespace

std::vector<std::string> read_companions(std::span<const std::byte> file,
                                         const std::shared_ptr<const void>& owner,
                                         std::string_view name, StoredOperand& operand) {
  const std::vector<std::string> names = safetensors_names(file);
  const std::string stem(name.ends_with("_packed") ? name.substr(0, name.rfind('_')) : name);
  std::vector<std::string> found;
  const auto read = [&](const char* suffix) -> std::optional<Tensor> {
    if (std::ranges::count(names, stem + suffix) == 0) return std::nullopt;
    Tensor tensor =
        read_tensor(FileKind::safetensors, file, owner, found.emplace_back(stem + suffix)).tensor;
    tensor.label = found.back();
    return tensor;
  };
  if (const auto scales = read("_scale")) adopt_scales(*scales, operand);
  if (const auto scales = read("_scale_inv")) {
    // DeepSeek's name: it multiplies too, and is block-wise even if there is one block.
    if (scales->shape.size() == 2) {
      operand.block_scales = scales;
    } else {
      adopt_scales(*scales, operand);
    }
  }
  if (const auto scale = read("_scale_2")) operand.scale = to_scale(*scale);
  if (const auto divisor = read("_global_scale")) {
    const DefaultFloatMode float_mode;
    operand.scale = std::bit_cast<float>(encode(1.0 / to_scale(*divisor), Format::fp32));
  }
  operand.positions = read("_positions");
  operand.tables = read("_tables");
  return found;
}

std::vector<NamedMatrix> quantize_for_checkpoint(const Tensor& values,
                                                 const QuantizeRequest& request) {
  const RecipeInfo& rule = info(request.recipe);
  if (request.sparse && (request.lookup || rule.block != 0)) {
    throw InvalidArgumentError(
        "a sparse operand has one scale or row-wise scales, and no lookup table");
  }
  if (request.in_tiles && rule.stage != ScaleStage::chain) {
    throw InvalidArgumentError("only block-wise scales can serve tiles",
                               {{"recipe", "blockwise", "for those"}});
  }
  const Operand operand = to_operand(
      values, {request.format, Conversion::quantize, "format", request.recipe, request.in_tiles});
  if (!operand.original && rule.recipe != Recipe::tensorwise) {
    refuse_tensor(values, fmt::format("it holds codes of {} already; quantising takes wider values",
                                      name(operand.codes.format)));
  }
  std::vector<NamedMatrix> tensors{stored_as("", operand.codes, values.shape)};
  if (request.sparse) {
    const SparseMatrix sparse = compress_sparse(operand.codes, true);
    tensors = {stored_as("", sparse.values, values.shape),
               stored_as("_positions", sparse.positions, values.shape, true)};
  } else if (request.lookup) {
    const LookupMatrix packed = pack_lookup(operand.codes);
    tensors = {stored_as("", packed.indices, values.shape, true),
               stored_as("_tables", packed.tables, {packed.tables.rows, 0})};
  }
  if (const auto& scales = operand.scales) {
    tensors.push_back(stored_as(rule.stage == ScaleStage::chain ? "_scale_inv" : "_scale", *scales,
                                {scales->rows, 0}));
  }
  if (operand.scale)
    tensors.push_back(
        stored_as(operand.scales ? "_scale_2" : "_scale", one_float(*operand.scale), {}));
  return tensors;
}

NamedMatrix dequantize(const StoredOperand& operand, std::optional<Recipe> recipe) {
  const Matrix codes = expanded_codes(operand, recipe);
  Extras extras;
  if (operand.line_scales) extras.row_scales = line_scales_of(*operand.line_scales);
  if (operand.block_scales) {
    recipe = recipe.value_or(implied_recipe(*operand.block_scales, codes.columns));
    extras.block_scales_a = block_scales_of(*operand.block_scales, *recipe, codes.columns);
  }
  const Problem problem{codes.rows, 0, codes.columns};
  const RecipeInfo& rule =
      info(choose_inputs(problem, {.extras = extras, .recipe = recipe}).recipe);
  check_shapes(problem, rule.recipe, extras);

  const DefaultFloatMode float_mode;
  const Matrix values =
      build_matrix(Format::fp32, codes.rows, codes.columns, [&](std::int64_t row, std::int64_t k) {
        double scale = extras.row_scales ? element_of(*extras.row_scales, row) : 1;
        if (const auto& blocks = extras.block_scales_a)
          scale = blocks->value(scale_row(*blocks, codes.rows, row), k / rule.block);
        return encode(codes.value(row, k) *
                          (rule.recipe == Recipe::nvfp4 ? std::abs(scale) : scale) *
                          operand.scale.value_or(1),
                      Format::fp32);
      });
  return stored_as("", values, operand.elements.shape);
}

}  // namespace mmaemu::detail
