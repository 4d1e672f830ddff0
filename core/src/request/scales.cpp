#include "request/scales.h"

#include <fmt/format.h>

#include <algorithm>

#include "files/tensors.h"
#include "operand/choose_operand.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

std::int64_t swizzled_size(std::int64_t lines, std::int64_t blocks) {
  return round_up(lines, 128) * round_up(blocks, 4);
}

/// Of the type of `source`, whose element with the row-major index index_of(row, column) it takes.
template <class IndexOf>
Tensor gathered(const Tensor& source, std::int64_t rows, std::int64_t columns, IndexOf index_of) {
  const Matrix codes = view_of(source, format_of(source.type).value_or(Format::ue8m0));
  Tensor result = tensor_of(
      build_from(source, codes.format, rows, columns, [&](std::int64_t row, std::int64_t column) {
        const std::int64_t index = index_of(row, column);
        return codes.code(index / codes.columns, index % codes.columns);
      }));
  result.type = source.type;
  result.label = source.label;
  return result;
}

/// Where swizzled scales lie, by the axes of [lines / 128, 4, 32] and then of [blocks / 4, 4].
Axes5 swizzle_of(const Tensor& scales, std::int64_t lines, std::int64_t blocks,
                 std::int64_t count) {
  if (scales.size() != count * swizzled_size(lines, blocks) || element_bytes(scales.type) != 1) {
    refuse_tensor(scales,
                  fmt::format("swizzled scales for [{}, {}] blocks are {} x {} bytes, not {} {}",
                              lines, blocks, round_up(lines, 128), round_up(blocks, 4),
                              name(scales.type), shape_text(scales.shape)));
  }
  const std::int64_t across = divide_up(blocks, 4);
  return {{divide_up(lines, 128), 4, 32, across, 4}, {across * 512, 4, 16, 512, 1}};
}

/// One operand's given scale, and what its shape allows it to be.
class ScaleShape {
 public:
  ScaleShape(const GivenScale& given, Side side, const Shape& sizes, std::optional<Recipe> recipe)
      : values_(given.values),
        is_b_(side == Side::b),
        lines_(is_b_ ? sizes.n : sizes.m),
        has_block_recipe_(recipe && info(*recipe).block != 0),
        are_bytes_(element_bytes(values_.type) == 1 &&
                   (format_of(values_.type) || has_block_recipe_)),
        blocks_(divide_up(
            sizes.k, info(has_block_recipe_ ? recipe.value_or(Recipe::mx) : usual_recipe()).block)),
        is_never_swizzled_(given.is_never_swizzled) {
    const bool may_be_mxf4 = recipe ? recipe == Recipe::mxf4 : values_.type == ElementType::ue8m0;
    const std::int64_t by_16 = divide_up(sizes.k, info(Recipe::mxf4_16).block);
    if (may_be_mxf4 && !may_be_blocks() && values_.columns() == by_16) blocks_ = by_16;
  }

  [[nodiscard]] bool is_single() const { return values_.size() == 1; }
  [[nodiscard]] bool is_vector() const {
    return values_.size() == lines_ && (values_.rows() == 1 || values_.columns() == 1);
  }
  [[nodiscard]] bool may_be_blocks() const {
    return fits(values_) || fits_turned() || may_be_swizzled();
  }
  [[nodiscard]] bool must_be_blocks() const {
    return may_be_blocks() && (are_bytes_ || !(is_single() || is_vector()));
  }
  /// As torch has block-wise scales.
  [[nodiscard]] bool is_fp32_matrix() const {
    return values_.type == ElementType::fp32 && values_.shape.size() == 2;
  }

  void assign_as_blocks(StoredOperand& operand) const {
    const bool is_plain = fits(values_);
    if (is_plain && may_be_swizzled() && !is_never_swizzled_)
      refuse_ambiguous("both plain and swizzled scales can be. Flatten swizzled ones");
    // torch takes tiles only as the transpose of a row-major matrix.
    if (is_plain && fits_turned() && blocks_ > 1 && blocks_ != lines_ && values_.steps()[0] != 1) {
      refuse_ambiguous(
          "both torch's [K tiles, N tiles] and a checkpoint's [N tiles, K tiles] can be. "
          "Give torch's as a transposed view");
    }
    operand.is_swizzled = !is_plain && !fits_turned();
    operand.replace_block_scales(fits_turned() ? values_.transposed() : values_);
  }

 private:
  [[nodiscard]] Recipe usual_recipe() const {
    if (values_.type == ElementType::e4m3) return Recipe::nvfp4;
    return are_bytes_ ? Recipe::mx : Recipe::blockwise;
  }

  /// As [lines or tiles, blocks].
  [[nodiscard]] bool fits(const Tensor& tensor) const {
    const bool has_tiles = !are_bytes_ && tensor.rows() == divide_up(lines_, lines_in_scale_tile);
    return tensor.shape.size() >= 2 && tensor.columns() == blocks_ &&
           (tensor.rows() == lines_ || has_tiles);
  }
  [[nodiscard]] bool fits_turned() const {
    return is_b_ && !are_bytes_ && values_.shape.size() == 2 && fits(values_.transposed());
  }
  [[nodiscard]] bool may_be_swizzled() const {
    return are_bytes_ && values_.size() == swizzled_size(lines_, blocks_);
  }

  [[noreturn]] void refuse_ambiguous(std::string_view ways) const {
    refuse_tensor(values_, fmt::format("it is {}, which {}", shape_text(values_.shape), ways),
                  {{is_b_ ? "block_scale_b" : "block_scale_a", "",
                    "for plain [rows or tiles, blocks of K]"}});
  }

  const Tensor& values_;
  bool is_b_;
  std::int64_t lines_;
  bool has_block_recipe_;
  bool are_bytes_;
  std::int64_t blocks_;
  bool is_never_swizzled_;
};

}  // namespace

void assign_scales(std::array<StoredOperand*, 2> operands,
                   const std::array<std::optional<GivenScale>, 2>& given, const Shape& sizes,
                   std::optional<Recipe> recipe) {
  std::array<std::optional<ScaleShape>, 2> shapes;
  bool has_blocks = false;
  for (std::size_t i = 0; i < 2; ++i) {
    auto& shape = shapes.at(i);
    if (const auto& scale = given.at(i)) shape.emplace(*scale, static_cast<Side>(i), sizes, recipe);
    has_blocks = has_blocks || operands.at(i)->block_scales || (shape && shape->must_be_blocks());
  }
  if (const auto& [a, b] = shapes; recipe) {
    has_blocks = has_blocks || info(*recipe).block != 0;
  } else if (a && b && a->is_fp32_matrix() && b->is_fp32_matrix() && a->may_be_blocks() &&
             b->may_be_blocks()) {
    // torch tries these two first.
    has_blocks =
        has_blocks || !((a->is_single() && b->is_single()) || (a->is_vector() && b->is_vector()));
  }

  for (std::size_t i = 0; i < 2; ++i) {
    StoredOperand& operand = *operands.at(i);
    if (const auto& [shape, scale] = std::tie(shapes.at(i), given.at(i)); shape && scale) {
      if (has_blocks && shape->may_be_blocks() && !(shape->is_single() && operand.block_scales)) {
        shape->assign_as_blocks(operand);
        continue;
      }
      operand.scale.reset();
      operand.line_scales.reset();
      (shape->is_single() ? operand.scale : operand.line_scales) = scale->values;
      if (!operand.block_scales) operand.recipe.reset();
    }
    // With one block of K, only the other operand can tell.
    const auto lines = operand.line_scales;
    if (has_blocks && lines && !operand.block_scales && !operand.recipe &&
        sizes.k <= info(Recipe::blockwise).block) {
      operand.block_scales = lines->rows() == 1 ? lines->transposed() : *lines;
      operand.line_scales.reset();
    }
  }
}

Tensor unswizzled(const Tensor& scales, std::int64_t lines, std::int64_t blocks,
                  std::int64_t count) {
  const auto strides = swizzle_of(scales, lines, blocks, count).strides;
  const std::int64_t each = swizzled_size(lines, blocks);
  return gathered(scales, count * lines, blocks, [&](std::int64_t row, std::int64_t block) {
    const std::int64_t line = row % lines;
    return row / lines * each + line / 128 * strides[0] + line % 128 / 32 * strides[1] +
           line % 32 * strides[2] + block / 4 * strides[3] + block % 4 * strides[4];
  });
}

Tensor unswizzled(const Tensor& scales, std::int64_t lines, std::int64_t blocks,
                  const Remote& remote) {
  if (!remote.is_on_gpu(scales) || scales.size() == 0)
    return unswizzled(remote.load ? remote.load(scales) : scales, lines, blocks);
  Tensor plain = scales;
  plain.data = remote.rearrange(scales, swizzle_of(scales, lines, blocks, 1));
  plain.shape = {lines, blocks};
  plain.strides = {round_up(blocks, 4), 1};
  return plain;
}

Tensor with_row_for_each_line(const Tensor& scales, std::int64_t lines, std::int64_t height,
                              std::int64_t count) {
  return gathered(
      scales, count * lines, scales.columns(), [&](std::int64_t row, std::int64_t column) {
        return (row / lines * divide_up(lines, height) + row % lines / height) * scales.columns() +
               column;
      });
}

}  // namespace mmaemu::detail
