#include "kernel/gemm_data.h"

#include <fmt/format.h>

#include <cmath>

#include "numerics/amd_rules.h"
#include "numerics/matrices.h"
#include "plan/extras.h"
#include "plan/parts.h"

namespace mmaemu::detail {
namespace {

void check_has_data(std::string_view label, const Matrix& matrix) {
  if (matrix.data == nullptr && size_of(matrix) != 0) {
    throw InvalidArgumentError(fmt::format("{} has no data", label));
  }
}

void check_operand(const char* label, const Matrix& operand, Format format, std::int64_t rows,
                   std::int64_t columns) {
  if (operand.format != format || operand.rows != rows || operand.columns != columns) {
    throw InvalidArgumentError(fmt::format("{} is {} [{}, {}], but the plan is for {} [{}, {}]",
                                           label, name(operand.format), operand.rows,
                                           operand.columns, name(format), rows, columns));
  }
  check_has_data(label, operand);
}

void check_extra(const char* option, const std::optional<Matrix>& extra, bool planned) {
  if (extra && planned) return check_has_data(option, *extra);
  if (extra) throw InvalidArgumentError(fmt::format("{} is given, but the plan has none", option));
  if (planned) throw InvalidArgumentError(fmt::format("the plan needs {}", option));
}

void keep_elements(std::optional<Matrix>& vector, const LineRange& range) {
  if (vector) vector = rows_in(vector->columns == 1 ? *vector : vector->transposed(), range);
}

void keep_block_scales(std::optional<Matrix>& scales, std::int64_t lines, const LineRange& range) {
  if (!scales || range.count == lines) return;
  if (scales->rows == lines) {
    scales = rows_in(*scales, range);
    return;
  }
  scales = build_matrix(
      scales->format, range.count, scales->columns, [&](std::int64_t row, std::int64_t block) {
        return scales->code(scale_row(*scales, lines, range.first + row * range.step), block);
      });
}

}  // namespace

Matrix rows_in(Matrix matrix, const LineRange& range) {
  if (size_of(matrix) != 0) {
    matrix.data = static_cast<const std::byte*>(matrix.data) +
                  range.first * matrix.row_stride * info(matrix.format).bytes;
  }
  matrix.rows = range.count;
  matrix.row_stride *= range.step;
  return matrix;
}

EpilogueConstants constants_of(const Epilogue& epilogue) {
  const FormatInfo& format = info(epilogue.format);
  const bool has_amd_nan = epilogue.is_amd && format.bytes == 4;
  const unsigned overflow_code = format.largest_code + (format.bytes == 1 ? 0 : 1);
  return {.scale_a = epilogue.scale_a,
          .scale_b = epilogue.scale_b,
          // Adding -0 changes nothing.
          .bias = epilogue.is_cast_alone || epilogue.is_amd ? -0.0F : 0.0F,
          .result_scale = epilogue.result_scale,
          .scale_order = static_cast<unsigned>(epilogue.scale_order),
          .bias_order = static_cast<unsigned>(epilogue.bias_order),
          .bytes = static_cast<unsigned>(format.bytes),
          .fraction_bits = static_cast<unsigned>(format.fraction_bits),
          .exponent_bias = static_cast<unsigned>(format.bias()),
          .overflow_code = overflow_code,
          .nan_code = has_amd_nan ? invalid_nan : format.nan_code,
          // After the largest code comes Inf, or NaN in a format without one.
          .infinity_code = epilogue.is_amd ? format.largest_code + 1 : overflow_code,
          .has_one_zero = format.is_fnuz,
          .keeps_nan = has_amd_nan};
}

EpilogueConstants constants_of(const Plan& plan) {
  EpilogueConstants constants = constants_of(plan.epilogue());
  // Where chains are added, the processor chooses among their NaNs.
  constants.keeps_nan = constants.keeps_nan && plan.schedule().chunk == 0;
  return constants;
}

std::optional<std::uint32_t> Gemm::code(Side side, std::int64_t line, std::int64_t k) const {
  if (side == Side::b)
    return extras.b_tables ? lookup_code(b, *extras.b_tables, line, k) : b.code(line, k);
  const auto stored = extras.a_positions ? stored_at(*extras.a_positions, line, k) : k;
  return stored ? std::optional(a.code(line, *stored)) : std::nullopt;
}

std::uint32_t Gemm::block_scale_code(Side side, std::int64_t line, std::int64_t k) const {
  const auto& scales = side == Side::a ? extras.block_scales_a : extras.block_scales_b;
  if (!scales) return 0;
  return scales->code(scale_row(*scales, operand(side).rows, line),
                      k / info(plan->inputs().recipe).block);
}

float Gemm::block_scale(Side side, std::int64_t line, std::int64_t k) const {
  const auto& scales = side == Side::a ? extras.block_scales_a : extras.block_scales_b;
  if (!scales) return 1;
  const auto scale = static_cast<float>(decode(block_scale_code(side, line, k), scales->format));
  return plan->inputs().recipe == Recipe::nvfp4 ? std::abs(scale) : scale;
}

double Gemm::scaled_value(Side side, std::int64_t line, std::int64_t k) const {
  const auto element = code(side, line, k);
  return element ? decode(*element, operand(side).format) * block_scale(side, line, k) : 0;
}

float Gemm::line_scale(Side side, std::int64_t line) const {
  if (const auto& scales = side == Side::a ? extras.row_scales : extras.column_scales)
    return element_of(*scales, line);
  return side == Side::a ? plan->epilogue().scale_a : plan->epilogue().scale_b;
}

float Gemm::bias(std::int64_t column) const {
  return extras.bias ? element_of(*extras.bias, column) : epilogue().bias;
}

float Gemm::start(std::int64_t row, std::int64_t column) const {
  return extras.c ? float_of(extras.c->code(row, column)) : 0;
}

Gemm bind_operands(const Plan& plan, const Matrix& a, const Matrix& b, const Extras& extras) {
  const Problem& problem = plan.problem();
  const Inputs& inputs = plan.inputs();
  const bool has_blocks = info(inputs.recipe).block != 0;
  check_extra("a bias", extras.bias, inputs.bias);
  check_extra("A's vector of scales", extras.row_scales, inputs.row_scales);
  check_extra("B's vector of scales", extras.column_scales, inputs.column_scales);
  check_extra("A's matrix of block scales", extras.block_scales_a, has_blocks);
  check_extra("B's matrix of block scales", extras.block_scales_b, has_blocks);
  check_extra("a starting accumulator", extras.c, inputs.c);
  check_extra("A's matrix of positions", extras.a_positions, inputs.sparse_a);
  check_extra("B's matrix of tables", extras.b_tables, inputs.lookup_b);
  check_operand("A", a, problem.a_format, problem.m, plan.depth());
  check_operand("B", b, problem.b_format, inputs.lookup_b ? problem.k / 8 * 3 : problem.k,
                problem.n);
  check_shapes(problem, inputs.recipe, extras);
  Gemm gemm{&plan, a, b.transposed(), nullptr, false, extras};
  if (plan.epilogue().is_cast_alone)
    gemm.extras.bias = gemm.extras.row_scales = gemm.extras.column_scales = std::nullopt;
  return gemm;
}

Gemm bind_host_operands(const Plan& plan, const Matrix& a, const Matrix& b, const Extras& extras) {
  Gemm gemm = bind_operands(plan, a, b, extras);
  if (extras.a_positions) check_positions(*extras.a_positions);
  return gemm;
}

Gemm part_of(const Gemm& gemm, const LineRange& rows, const LineRange& columns) {
  check_part(*gemm.plan, rows.count, columns.count);
  Gemm part{gemm.plan, rows_in(gemm.a, rows), rows_in(gemm.b, columns), nullptr,
            false,     gemm.extras,           gemm.device_scales};
  Extras& extras = part.extras;
  keep_elements(extras.row_scales, rows);
  keep_elements(extras.column_scales, columns);
  keep_elements(extras.bias, columns);
  keep_block_scales(extras.block_scales_a, gemm.a.rows, rows);
  keep_block_scales(extras.block_scales_b, gemm.b.rows, columns);
  if (extras.a_positions) extras.a_positions = rows_in(*extras.a_positions, rows);
  if (extras.c) extras.c = rows_in(rows_in(*extras.c, rows).transposed(), columns).transposed();
  return part;
}

}  // namespace mmaemu::detail
