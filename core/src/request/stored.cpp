#include "request/stored.h"

#include <fmt/format.h>

#include <cmath>

#include "analysis/choose_operand.h"
#include "mmaemu/compressed.h"
#include "plan/extras.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

/// In its own format, or rounded to fp32 if it has none.
Matrix floats_of(const Tensor& tensor, std::string_view what) {
  if (tensor.type == ElementType::bits8 || tensor.type == ElementType::bits16) {
    refuse_tensor(
        tensor,
        fmt::format("integers of 8 or 16 bits are raw bit patterns; save {} as floats", what));
  }
  return to_operand(tensor, {format_of(tensor.type).value_or(Format::fp32), Conversion::round})
      .codes;
}

Matrix exactly_in(const Tensor& tensor, Format format, std::string_view what) {
  try {
    return to_operand(tensor, {format}).codes;
  } catch (const InvalidArgumentError& error) {
    // The remedies are for A and B.
    throw InvalidArgumentError(fmt::format("{}; {} are {}", error.cause(), what, name(format)));
  }
}

}  // namespace

void StoredOperand::set_scales(const Tensor& tensor) {
  if (tensor.rows() == 1 && tensor.columns() == 1) {
    scale = to_scale(tensor);
  } else {
    line_scales = tensor;
  }
}

Matrix line_scales_of(const Tensor& tensor) {
  if (tensor.rows() != 1 && tensor.columns() != 1) {
    refuse_tensor(tensor,
                  fmt::format("a scale is one number, or one for each row of A or column of B, but "
                              "this has the shape {}",
                              shape_text(tensor.shape)),
                  {{"block_scale_a", "", "for scales that change along K"},
                   {"block_scale_b", "", "for B's"}});
  }
  return floats_of(tensor, "scales");
}

Matrix bias_of(const Tensor& tensor, Format output) {
  const Format narrow = info(output).bytes == 2 ? output : Format::bf16;
  if (tensor.type == ElementType::bits16 && narrow == output) return view_of(tensor, output);
  Matrix bias = floats_of(tensor, "the bias");
  if (format_of(tensor.type) || output == Format::fp32) return bias;
  // Text has no type, and a profile's platform takes only 16 bits.
  const Operand narrowed = to_operand(tensor, {narrow, Conversion::round});
  return narrowed.changed == 0 ? narrowed.codes : bias;
}

Matrix start_of(const Tensor& tensor, std::int64_t m) {
  const Matrix start =
      to_operand(tensor_of(floats_of(tensor, "the starting accumulator")), {Format::fp32}).codes;
  return tensor.shape.size() == 1 && m > 1 ? start.transposed() : start;
}

Matrix block_scales_of(const Tensor& tensor, Recipe recipe, std::int64_t k) {
  const RecipeInfo& rule = info(recipe);
  const bool keeps_own = rule.scale_format == Format::fp32 ||
                         (format_of(tensor.type) && element_bytes(tensor.type) == 1);
  const Matrix scales =
      keeps_own ? floats_of(tensor, "block-wise scales")
                : exactly_in(tensor, rule.scale_format, fmt::format("the scales of {}", rule.name));
  return tensor.shape.size() == 1 && k <= rule.block ? scales.transposed() : scales;
}

Matrix bytes_in(const Tensor& tensor) {
  if (tensor.type == ElementType::bits8) return view_of(tensor, byte_format);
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
  if (operand.format || operand.tables || elements.type != ElementType::bits8)
    return operand.format;
  if (recipe)
    return info(*recipe).element_format == Format::e2m1 ? std::optional(Format::e2m1)
                                                        : std::nullopt;
  const auto& scales = operand.block_scales;
  if (!scales || element_bytes(scales->type) != 1) return std::nullopt;
  const std::int64_t bytes = k_is_last ? elements.columns() : elements.rows();
  const auto fits = [&](int bytes_in_block) {
    return scales->columns() == divide_up(bytes, bytes_in_block);
  };
  return scales->type == ElementType::e4m3 || (!fits(32) && (fits(16) || fits(8)))
             ? std::optional(Format::e2m1)
             : std::nullopt;
}

Recipe implied_recipe(const Tensor& block_scales, std::int64_t k) {
  const auto format = format_of(block_scales.type);
  return recipe_of_block_scales(
      block_scales.type == ElementType::bits8 ? format : format.value_or(Format::fp32),
      block_scales.columns(), k);
}

}  // namespace mmaemu::detail
