#include "request/stored.h"

#include <fmt/format.h>

#include <cmath>

#include "files/tensors.h"
#include "mmaemu/compressed.h"
#include "operand/choose_operand.h"
#include "plan/extras.h"
#include "request/fnuz_checkpoint.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

Operand converted(const Tensor& tensor, const OperandOptions& how, const LoadTensor& load) {
  return to_operand(load && !choose_operand(tensor, how).is_view ? load(tensor) : tensor, how);
}

/// For a tensor that never holds codes.
Operand values_in(const Tensor& tensor, Format format, std::string_view what,
                  const LoadTensor& load) {
  refuse_unsigned(tensor, what);
  return converted(
      tensor, {.format = format, .conversion = Conversion::round, .signed_are_values = true}, load);
}

/// In its own format, or rounded to fp32 if it has none.
Matrix floats_of(const Tensor& tensor, std::string_view what, const LoadTensor& load) {
  return values_in(tensor, format_of(tensor.type).value_or(Format::fp32), what, load).codes;
}

Matrix exactly_in(const Tensor& tensor, Format format, std::string_view what,
                  const LoadTensor& load = {}) {
  try {
    return converted(tensor, {format}, load).codes;
  } catch (const InvalidArgumentError& error) {
    // The remedies are for A and B.
    throw InvalidArgumentError(fmt::format("{}; {} are {}", error.cause(), what, name(format)));
  }
}

}  // namespace

Tensor tensor_of(float number) {
  const auto owner = std::make_shared<float>(number);
  return {ElementType::fp32, {}, false, owner.get(), owner};
}

Matrix fp32_of(const Tensor& tensor, std::string_view what, const LoadTensor& load) {
  return values_in(tensor, Format::fp32, what, load).codes;
}

Matrix line_scales_of(const Tensor& tensor, const LoadTensor& load) {
  if (tensor.rows() != 1 && tensor.columns() != 1) {
    refuse_tensor(tensor,
                  fmt::format("a scale is one number, or one for each row of A or column of B, but "
                              "this has the shape {}",
                              shape_text(tensor.shape)),
                  {{"block_scale_a", "", "for scales that change along K"},
                   {"block_scale_b", "", "for B's"}});
  }
  return floats_of(tensor, "scales", load);
}

Matrix bias_of(const Tensor& tensor, Format output, const LoadTensor& load) {
  Matrix bias = floats_of(tensor, "the bias", load);
  if (format_of(tensor.type) || output == Format::fp32) return bias;
  // Text has no type, and a profile's platform takes only 16 bits.
  const Operand narrowed =
      values_in(tensor, info(output).bytes == 2 ? output : Format::bf16, "the bias", load);
  return narrowed.changed == 0 ? narrowed.codes : bias;
}

Matrix start_of(const Tensor& tensor, std::int64_t m, const LoadTensor& load) {
  const Matrix start = fp32_of(tensor, "the starting accumulator", load);
  return tensor.shape.size() == 1 && m > 1 ? start.transposed() : start;
}

Matrix block_scales_of(const Tensor& tensor, Recipe recipe, std::int64_t k,
                       const LoadTensor& load) {
  const RecipeInfo& rule = info(recipe);
  const bool takes_floats = rule.scale_format == Format::fp32;
  const bool keeps_own =
      !holds_bytes(tensor) &&
      (takes_floats || (format_of(tensor.type) && element_bytes(tensor.type) == 1));
  const Matrix scales = keeps_own
                            ? floats_of(tensor, "block-wise scales", load)
                            : exactly_in(tensor, takes_floats ? Format::ue8m0 : rule.scale_format,
                                         fmt::format("the scales of {}", rule.name), load);
  return tensor.shape.size() == 1 && k <= rule.block ? scales.transposed() : scales;
}

Matrix bytes_in(const Tensor& tensor) {
  if (holds_bytes(tensor)) return view_of(tensor, byte_format);
  return build_matrix(
      byte_format, tensor.rows(), tensor.columns(), [&](std::int64_t row, std::int64_t column) {
        const double value = tensor.value(row, column);
        if (is_bit_pattern(tensor.type) ||
            format_of(tensor.type).value_or(Format::fp32) != Format::fp32) {
          refuse_tensor(tensor,
                        fmt::format("positions and indices are bytes, not {}", name(tensor.type)));
        }
        if (!(value >= 0 && value < 256 && value == std::floor(value)))
          refuse_tensor(tensor, describe_value(tensor, row, column) + " is not a byte");
        return static_cast<std::uint32_t>(value);
      });
}

Matrix positions_of(const Tensor& tensor, std::int64_t stored) {
  Matrix bytes = bytes_in(tensor);
  if (bytes.columns != divide_up(stored, 4)) return bytes;
  return build_matrix(byte_format, bytes.rows, stored, [&](std::int64_t row, std::int64_t i) {
    return (bytes.code(row, i / 4) >> (i % 4 * 2)) & 3;
  });
}

Matrix tables_of(const Tensor& tensor, std::int64_t k) {
  Matrix codes = exactly_in(tensor, Format::e4m3, "lookup tables");
  const std::int64_t width = k / lookup_table_depth * lookup_table_size;
  if (codes.columns != lookup_table_size || width == 0 || size_of(codes) % width != 0) return codes;
  return build_matrix(
      Format::e4m3, size_of(codes) / width, width, [&](std::int64_t row, std::int64_t i) {
        return codes.code((row * width + i) / lookup_table_size, i % lookup_table_size);
      });
}

std::optional<Format> implied_format(const StoredOperand& operand, std::optional<Recipe> recipe,
                                     bool k_is_last) {
  const Tensor& elements = operand.elements;
  const auto& scales = operand.block_scales;
  // Without scales, signed bytes are values.
  if (operand.format || operand.tables || !holds_bytes(elements) ||
      (elements.type == ElementType::int8 && !scales)) {
    return operand.format;
  }
  if (recipe && info(*recipe).element_format == Format::e2m1) return Format::e2m1;
  if (!scales || element_bytes(scales->type) != 1) return std::nullopt;
  const std::int64_t bytes = k_is_last ? elements.columns() : elements.rows();
  const auto fits = [&](int bytes_in_block) {
    return scales->columns() == divide_up(bytes, bytes_in_block);
  };
  return scales->type == ElementType::e4m3 || (!fits(32) && (fits(16) || fits(8)))
             ? std::optional(Format::e2m1)
             : std::nullopt;
}

std::int64_t depth_of(const StoredOperand& operand, std::optional<Format> format,
                      std::int64_t stored) {
  if (operand.tables) return stored / 3 * 8;
  return stored * (is_packed_fp4(operand.elements, format) ? 2 : 1) * (operand.positions ? 2 : 1);
}

Recipe own_recipe(const StoredOperand& operand, std::optional<Format> format, std::int64_t k) {
  if (operand.recipe) return *operand.recipe;
  const auto& scales = operand.block_scales;
  if (!scales) return operand.line_scales ? Recipe::rowwise : Recipe::tensorwise;
  const auto of_scales = format_of(scales->type);
  // The layout of swizzled scales hides their number.
  const std::int64_t blocks =
      operand.is_swizzled ? divide_up(k, info(Recipe::mx).block) : scales->columns();
  const Format own = format.value_or(format_of(operand.elements.type).value_or(Format::e4m3));
  return recipe_for_formats(
      recipe_of_block_scales(holds_bytes(*scales) ? of_scales : of_scales.value_or(Format::fp32),
                             blocks, k),
      own, own);
}

Quantized settle(StoredOperand operand, std::optional<Recipe> recipe) {
  if (wants_fnuz(operand)) convert_to_fnuz(operand);
  const Tensor& elements = operand.elements;
  const auto format = implied_format(operand, recipe, true);
  const std::int64_t k = depth_of(operand, format, elements.columns());
  const Recipe own = own_recipe(operand, format, k);
  Quantized result{
      .codes = operand.tables
                   ? bytes_in(elements)
                   : to_operand(elements, {format ? format : format_of(elements.type)}).codes,
      .recipe = recipe_given(recipe.value_or(own), own),
      .input_scale = operand.input_scale};
  if (operand.scale) result.scale = to_scale(*operand.scale);
  if (operand.input_scales) result.input_scales = fp32_of(*operand.input_scales, "scales");
  if (operand.line_scales) result.line_scales = line_scales_of(*operand.line_scales);
  if (operand.block_scales)
    result.block_scales = block_scales_of(*operand.block_scales, result.recipe, k);
  if (operand.positions) result.positions = positions_of(*operand.positions, k / 2);
  if (operand.tables) result.tables = tables_of(*operand.tables, k);
  return result;
}

}  // namespace mmaemu::detail
