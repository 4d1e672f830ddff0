// The tensors that `quantize` and `--save-operands` write. Both are released formats, which
// checkpoint.cpp reads.
#include "files/tensors.h"
#include "request/product.h"

namespace mmaemu {

std::vector<NamedMatrix> detail::operands_to_save(const PreparedProduct& product, Recipe recipe) {
  const GemmOptions& options = product.options;
  const Extras& extras = options.extras;
  std::vector<NamedMatrix> tensors;
  const auto add = [&](const char* name, const std::optional<Matrix>& matrix, bool is_raw = false) {
    if (matrix) tensors.push_back({name, *matrix, {matrix->rows, matrix->columns}, is_raw});
  };
  const auto add_scale = [&](const char* name, const float& scale) {
    tensors.push_back({name, Matrix::row_major(&scale, Format::fp32, 1, 1)});
  };
  const auto as_column = [](const Matrix& vector) {
    return vector.columns == 1 ? vector : vector.transposed();
  };
  add("a", product.a.operand.codes);
  add("b", product.b.operand.codes.transposed(), extras.b_tables.has_value());
  tensors[0].recipe = tensors[1].recipe = recipe;
  extras.row_scales ? add("scale_a", as_column(*extras.row_scales))
                    : add_scale("scale_a", options.scale_a);
  extras.column_scales ? add("scale_b", as_column(*extras.column_scales).transposed())
                       : add_scale("scale_b", options.scale_b);
  add_scale("scale_result", options.scale_result);
  if (extras.bias) tensors.push_back({"bias", as_column(*extras.bias), {product.shape.sizes.n}});
  add("block_scale_a", extras.block_scales_a);
  add("block_scale_b", extras.block_scales_b);
  add("c", extras.c);
  add("a_positions", extras.a_positions, true);
  add("b_tables", extras.b_tables);
  return tensors;
}

std::vector<NamedMatrix> checkpoint_tensors(const Quantized& operand, const std::string& name,
                                            std::vector<std::int64_t> shape) {
  if (shape.empty()) shape = {operand.codes.rows, 0};
  shape.back() = operand.codes.columns;
  std::vector<NamedMatrix> tensors{
      {name, operand.codes, shape, operand.tables.has_value(), operand.recipe}};
  const auto add = [&](const char* suffix, const std::optional<Matrix>& matrix) {
    if (matrix) tensors.push_back({name + suffix, *matrix, {matrix->rows, matrix->columns}});
  };
  if (operand.positions) tensors.push_back({name + "_positions", *operand.positions, shape, true});
  add("_tables", operand.tables);
  if (const auto& lines = operand.line_scales)
    add("_scale", lines->columns == 1 ? *lines : lines->transposed());
  add(info(operand.recipe).stage == ScaleStage::chain ? "_scale_inv" : "_scale",
      operand.block_scales);
  const auto add_number = [&](const std::string& own_name, float number) {
    tensors.push_back({own_name, detail::view_of(detail::tensor_of(number), Format::fp32)});
  };
  if (operand.scale)
    add_number(name + (operand.line_scales || operand.block_scales ? "_scale_2" : "_scale"),
               *operand.scale);
  if (operand.input_scale && ("." + name).ends_with(".weight"))
    add_number(name.substr(0, name.rfind("weight")) + "input_scale", *operand.input_scale);
  return tensors;
}

}  // namespace mmaemu
