// Looking into an output: its errors, its trace, and what gave it.
#include <fmt/format.h>

#include "bindings/operations.h"
#include "bindings/product.h"
#include "numerics/matrices.h"
#include "plan/planner.h"

namespace mmaemu::wasm {
namespace {

using detail::PreparedProduct;
using detail::Side;

/// The elements that one output's products take from a row of A or a column of B, with their
/// scales.
Json give_line(Call& call, const detail::Gemm& gemm, Side side, std::int64_t row,
               std::int64_t line) {
  const Plan& plan = *gemm.plan;
  const RecipeInfo& rule = info(plan.inputs().recipe);
  Json json = call.give(detail::build_matrix(
      gemm.operand(side).format, 1, plan.depth(), [&](std::int64_t, std::int64_t index) {
        return gemm.code(side, line, gemm.k_of_stored(row, index)).value_or(0);
      }));
  json["scale"] = detail::json_number(gemm.line_scale(side, line));
  if (const auto& scales =
          side == Side::a ? gemm.extras.block_scales_a : gemm.extras.block_scales_b) {
    json["recipe"] = rule.name;
    json["blockScales"] = call.give(detail::build_matrix(
        scales->format, 1, scales->columns, [&](std::int64_t, std::int64_t block) {
          return gemm.block_scale_code(side, line, block * rule.block);
        }));
  }
  return json;
}

}  // namespace

Json report_error(Call& call) {
  const PreparedProduct product = read_product(call);
  const Plan plan = plan_gemm(product.problem(), product.options).plan;
  const Tensor given = call.tensor("out");
  const Format format = plan.epilogue().format;
  if (given.type != element_type(format) || given.shape != product.shape.output) {
    throw InvalidArgumentError(
        fmt::format("out is not the {} output of these operands and options", name(format)));
  }
  const Matrix out = Matrix::row_major(given.data, format, plan.problem().m, plan.problem().n);
  return detail::to_json(
      error_report(product.a.operand, product.b.operand, product.options, out, plan));
}

Json trace_call(Call& call) {
  call.accept({"row", "column"});
  const PreparedProduct product = read_product(call);
  const auto index = [&](const char* key) {
    return call.options().at(key).integer(0, max_dimension);
  };
  const Explanation explanation = planned(product, "reference");
  const Plan& plan = detail::plan_in(explanation);
  const Matrix& a = product.a.operand.codes;
  const Matrix& b = product.b.operand.codes;
  const auto [row, column] = std::pair(index("row"), index("column"));
  Json json = detail::to_json(trace_output(plan, a, b, row, column, product.options.extras), plan);
  const detail::Gemm gemm = detail::bind_operands(plan, a, b, product.options.extras);
  json["a"] = give_line(call, gemm, Side::a, row, row);
  json["b"] = give_line(call, gemm, Side::b, row, column);
  json["bias"] = gemm.extras.bias ? detail::json_number(gemm.bias(column)) : Json();
  json["plan"] = describe_plan(product, explanation);
  return json;
}

Json identify_call(Call& call) {
  detail::Request request = product_request(call, detail::Taker::identify);
  load_operands(call, request);
  const detail::IdentifyRecord record = run_identify(request, call.tensor("out"), {}, camel_case);
  Json json = detail::to_json(record);
  const auto& [rows, columns, cell_rows, cell_columns, errors] = record.result.map;
  json["map"] = Json();
  if (!errors.empty()) {
    json["map"] = {
        {"errors", call.give(Matrix::row_major(errors.data(), Format::fp32, rows, columns))},
        {"cellRows", cell_rows},
        {"cellColumns", cell_columns}};
  }
  return json;
}

Json distinguish_call(Call& call) {
  call.accept({"first", "second", "format"});
  const Witness witness =
      distinguish(preset_text(call, "first"), preset_text(call, "second"), call.format("format"));
  return {{"a", call.give(witness.a)},
          {"b", call.give(witness.b)},
          {"first", call.give(witness.first_output)},
          {"second", call.give(witness.second_output)},
          {"differing", witness.differing}};
}

}  // namespace mmaemu::wasm
