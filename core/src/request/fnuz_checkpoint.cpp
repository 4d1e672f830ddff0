#include "request/fnuz_checkpoint.h"

#include "numerics/float_mode.h"
#include "operand/choose_operand.h"

namespace mmaemu::detail {
namespace {

/// A tensor of the same shape whose elements are `codes`.
Tensor with_codes(const Tensor& tensor, const Matrix& codes) {
  Tensor result = tensor_of(codes);
  result.shape = tensor.shape;
  result.label = tensor.label;
  return result;
}

Tensor doubled(const Tensor& scales, const LoadTensor& load) {
  const Tensor given = load ? load(scales) : scales;
  // Bytes are ue8m0, as DeepSeek's block-wise scales can be.
  const Matrix values =
      holds_bytes(given) ? view_of(given, Format::ue8m0) : fp32_of(given, "scales");
  return with_codes(scales, build_from(given, Format::fp32, values.rows, values.columns,
                                       [&](std::int64_t row, std::int64_t column) {
                                         return encode(2 * values.value(row, column), Format::fp32);
                                       }));
}

Matrix without_negative_zeros(const Matrix& codes) {
  if (codes.row_stride == 1 && codes.column_stride != 1)
    return without_negative_zeros(codes.transposed()).transposed();
  const NewMatrix result = allocate_matrix(Format::e4m3fnuz, codes.rows, codes.columns);
  const auto [columns, step] = std::pair(codes.columns, codes.column_stride);
  for (std::int64_t row = 0; row < codes.rows; ++row) {
    const std::byte* from = static_cast<const std::byte*>(codes.data) + row * codes.row_stride;
    std::byte* to = result.data + row * columns;
    for (std::int64_t i = 0; i < columns; ++i)
      to[i] = from[i * step] == std::byte{0x80} ? std::byte{} : from[i * step];
  }
  return result.matrix;
}

}  // namespace

bool wants_fnuz(const StoredOperand& operand, Format usual) {
  if (!operand.has_scales() || operand.recipe == Recipe::mx) return false;
  const bool has_type = operand.elements.type == ElementType::e4m3;
  if (operand.format == Format::e4m3fnuz) return has_type;
  const bool is_e4m3 =
      operand.format ? operand.format == Format::e4m3 && (has_type || holds_bytes(operand.elements))
                     : has_type;
  return is_e4m3 && usual == Format::e4m3fnuz;
}

void convert_to_fnuz(StoredOperand& operand, const LoadTensor& load_elements,
                     const LoadTensor& load_scales) {
  const DefaultFloatMode float_mode;
  const Tensor given = load_elements ? load_elements(operand.elements) : operand.elements;
  const Matrix bytes = view_of(given, Format::e4m3fnuz);
  operand.elements = with_codes(given, is_outline(given) ? bytes : without_negative_zeros(bytes));
  operand.format = Format::e4m3fnuz;
  std::optional<Tensor>& scales = operand.block_scales  ? operand.block_scales
                                  : operand.line_scales ? operand.line_scales
                                                        : operand.scale;
  scales = doubled(scales.value_or(tensor_of(1)), load_scales);
  if (operand.input_scale) *operand.input_scale *= 2;
  if (operand.input_scales) operand.input_scales = doubled(*operand.input_scales, load_scales);
}

}  // namespace mmaemu::detail
