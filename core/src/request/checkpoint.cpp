#include "request/checkpoint.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/choose_operand.h"
#include "numerics/float_mode.h"
#include "support/memory.h"

namespace mmaemu {
namespace detail {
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

}  // namespace

std::vector<std::string> read_companions(std::span<const std::byte> file,
                                         const std::shared_ptr<const void>& owner,
                                         std::string_view name, StoredOperand& operand) {
  const std::vector<std::string> names = safetensors_names(file);
  const std::string stem(name.ends_with("_packed") ? name.substr(0, name.rfind('_')) : name);
  std::vector<std::string> found;
  const auto read_named = [&](const std::string& wanted) -> std::optional<Tensor> {
    if (std::ranges::count(names, wanted) == 0) return std::nullopt;
    Tensor tensor =
        read_tensor(FileKind::safetensors, file, owner, found.emplace_back(wanted)).tensor;
    tensor.label = wanted;
    // ModelOpt keeps the axes of its tiles.
    if (const auto shape = tensor.shape; shape.size() == 4 && shape[1] == 1 && shape[3] == 1)
      tensor.shape = {shape[0], shape[2]};
    return tensor;
  };
  const auto read = [&](const char* suffix) { return read_named(stem + suffix); };
  if (stem.ends_with(".weight")) {
    if (const auto scales = read_named(stem.substr(0, stem.rfind('.')) + ".scale"))
      adopt_scales(*scales, operand);
  }
  // As --save-operands writes them. It writes a scale of 1 too, which is not worth a mention.
  if (const auto scales = read_named("scale_" + stem)) {
    operand.set_scales(*scales);
    if (operand.scale == 1) {
      operand.scale.reset();
      found.pop_back();
    }
  }
  if (const auto scales = read_named("block_scale_" + stem)) operand.block_scales = scales;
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
  operand.rows_along_k = operand.line_scales || operand.block_scales || operand.tables;
  operand.is_from_checkpoint = !found.empty();
  return found;
}

Quantized settle(const StoredOperand& operand, std::optional<Recipe> recipe) {
  const auto format = implied_format(operand, recipe, true);
  if (!format && !operand.tables && is_bit_pattern(operand.elements.type)) {
    refuse_tensor(operand.elements, "the file does not say its codes' format",
                  {{"format", "e4m3", "(or another) to state it"}});
  }
  Quantized result{operand.tables ? bytes_in(operand.elements)
                                  : to_operand(operand.elements,
                                               {format ? format : format_of(operand.elements.type)})
                                        .codes};
  std::int64_t k = result.codes.columns;
  if (operand.tables) result.tables = tables_of(*operand.tables, k = k / 3 * 8);
  if (operand.positions)
    result.positions = positions_of(*operand.positions, std::exchange(k, 2 * k));
  result.scale = operand.scale;
  if (operand.line_scales) result.line_scales = line_scales_of(*operand.line_scales);
  result.recipe = recipe.value_or(operand.block_scales  ? implied_recipe(*operand.block_scales, k)
                                  : operand.line_scales ? Recipe::rowwise
                                                        : Recipe::tensorwise);
  if (operand.block_scales)
    result.block_scales = block_scales_of(*operand.block_scales, result.recipe, k);
  return result;
}

}  // namespace detail

std::vector<NamedMatrix> checkpoint_tensors(const Quantized& operand, const std::string& name,
                                            std::vector<std::int64_t> shape) {
  if (shape.empty()) shape = {operand.codes.rows, 0};
  shape.back() = operand.codes.columns;
  std::vector<NamedMatrix> tensors{{name, operand.codes, shape, operand.tables.has_value()}};
  const auto add = [&](const char* suffix, const std::optional<Matrix>& matrix) {
    if (matrix) tensors.push_back({name + suffix, *matrix, {matrix->rows, matrix->columns}});
  };
  if (operand.positions) tensors.push_back({name + "_positions", *operand.positions, shape, true});
  add("_tables", operand.tables);
  if (const auto& lines = operand.line_scales)
    add("_scale", lines->columns == 1 ? *lines : lines->transposed());
  add(info(operand.recipe).stage == ScaleStage::chain ? "_scale_inv" : "_scale",
      operand.block_scales);
  if (const auto scale = operand.scale) {
    const auto bits = [&](std::int64_t, std::int64_t) {
      return std::bit_cast<std::uint32_t>(*scale);
    };
    tensors.push_back({name + (operand.line_scales || operand.block_scales ? "_scale_2" : "_scale"),
                       detail::build_matrix(Format::fp32, 1, 1, bits)});
  }
  return tensors;
}

}  // namespace mmaemu
