// Products. One is planned for its whole shape, and JavaScript then has it run in bands of rows.
#include <fmt/format.h>

#include <array>

#include "bindings/operations.h"
#include "bindings/product.h"
#include "files/tensors.h"
#include "kernel/gemm_data.h"
#include "kernel/suitability.h"
#include "mmaemu/exact.h"
#include "plan/extras.h"
#include "support/memory.h"

namespace mmaemu::wasm {
namespace {

using detail::PreparedProduct;
using detail::Side;

/// Throws the refusal, if there is one.
Explanation planned(const PreparedProduct& product, const std::string& backend) {
  Explanation explanation = explain(product.problem(), product.options, backend);
  if (explanation.refusal) std::rethrow_exception(explanation.refusal);
  return explanation;
}

Json describe_plan(const PreparedProduct& product, const Explanation& explanation) {
  Json plan = detail::explanation_json(product.problem(), product.options, explanation);
  plan["a"] = detail::to_json(product.a);
  plan["b"] = detail::to_json(product.b);
  return plan;
}

struct BandExtra {
  const char* name;
  std::optional<Matrix> Extras::* field;
  bool is_by_row;
};
constexpr auto band_extras = std::to_array<BandExtra>({
    {"rowScales", &Extras::row_scales, true},
    {"blockScaleA", &Extras::block_scales_a, true},
    {"aPositions", &Extras::a_positions, true},
    {"c", &Extras::c, true},
    {"columnScales", &Extras::column_scales, false},
    {"blockScaleB", &Extras::block_scales_b, false},
    {"bTables", &Extras::b_tables, false},
    {"bias", &Extras::bias, false},
});

/// Under "byRow", each has one row for each of A's, so that a band can take its own.
void give_extras(Call& call, Extras extras, std::int64_t m, Json& tensors) {
  if (auto& scales = extras.row_scales; scales && scales->rows != m) scales = scales->transposed();
  if (const auto tiles = extras.block_scales_a; tiles && tiles->rows != m) {
    extras.block_scales_a = detail::build_matrix(
        tiles->format, m, tiles->columns, [&](std::int64_t row, std::int64_t block) {
          return tiles->code(detail::scale_row(*tiles, m, row), block);
        });
  }
  for (const auto& [name, field, is_by_row] : band_extras) {
    if (const auto& matrix = extras.*field)
      tensors[is_by_row ? "byRow" : "shared"][name] = call.give(*matrix);
  }
}

int cost_of(const Plan& plan, const std::string& backend) {
  if (backend == "reference") return 200;
  return detail::fp8_kernel_lacks(plan) ? 4 : 1;
}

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

/// What bands.ts needs. `cost` is the time of one product, against that of the tuned kernel.
Json job_json(const detail::GemmShape& shape, ElementType output, int cost, Json band_options) {
  band_options["transposeB"] = shape.b_transposed;
  return {{"M", shape.sizes.m},
          {"N", shape.sizes.n},
          {"K", shape.sizes.k},
          {"shape", shape.output},
          {"array", array_name(output)},
          {"cost", cost},
          {"options", std::move(band_options)}};
}

Matrix band_codes(const Call& call, const std::string& name, std::optional<Format> stated) {
  const Tensor tensor = call.load(call.argument(name).tensor);
  const Format format = stated.value_or(format_of(tensor.type).value_or(Format{}));
  if (info(format).bytes != element_bytes(tensor.type)) {
    throw InvalidArgumentError(name + " was changed during the call");
  }
  return detail::view_of(tensor, format);
}

Extras extras_of_band(const Call& call) {
  Extras extras;
  for (const BandExtra& extra : band_extras) {
    if (call.has(extra.name)) extras.*extra.field = band_codes(call, extra.name, std::nullopt);
  }
  return extras;
}

Tensor exact_operand(Call& call, const std::string& name) {
  return as_values(call.argument(name).tensor, call.format(name + "Format"));
}

void accept_exact_options(Call& call) {
  call.accept({"transposeB", "aFormat", "bFormat", "scaleA", "scaleB", "bias", "threads", "signal",
               "onProgress"});
}

}  // namespace

Json plan_call(Call& call) {
  const PreparedProduct product = outline_of(product_request(call));
  return describe_plan(product, planned(product, backend_of(call)));
}

Json plan_product(Call& call) {
  const detail::ProductRequest request = product_request(call);
  PreparedProduct product = outline_of(request);
  const Explanation explanation = planned(product, backend_of(call));
  // An operand that already holds its codes stays in JavaScript.
  if (product.is_outline) {
    product = prepare_product(request, camel_case, [&](const Tensor& tensor) {
      return detail::is_outline(tensor) ? call.load(tensor) : tensor;
    });
  }
  const GemmOptions& options = product.options;
  const Problem problem = product.problem();
  const Plan& plan = explanation.plan.value();
  const Matrix& a = product.a.operand.codes;
  const Matrix& b = product.b.operand.codes;
  // Here, a message can name the row of the whole.
  if (const auto& positions = options.extras.a_positions) detail::check_positions(*positions);

  const Format format = plan.epilogue().format;
  Json result{{"plan", describe_plan(product, explanation)}, {"format", name(format)}};
  give_extras(call, options.extras, problem.m, result);
  if (a.owner) result["byRow"]["a"] = call.give(a);
  if (b.owner) result["shared"]["b"] = call.give(b.transposed());
  product.shape.b_transposed = product.shape.b_transposed || b.owner;
  // With the split given, a preset has the whole problem's plan at any M.
  Json band{{"preset", explanation.preset},
            {"splitk", to_string(explanation.decision.value().split)},
            {"fast", options.fast},
            {"aFormat", name(problem.a_format)},
            {"bFormat", name(problem.b_format)},
            {"outDtype", name(options.out_dtype)},
            {"scaleA", detail::json_number(options.scale_a)},
            {"scaleB", detail::json_number(options.scale_b)},
            {"scaleResult", detail::json_number(options.scale_result)},
            {"accumulate", options.accumulate},
            {"recipe", name(plan.inputs().recipe)},
            {"biasOrder", name(options.bias_order)},
            {"backend", explanation.backend}};
  if (options.restart) band["restart"] = *options.restart;
  if (options.scale_order) band["scaleOrder"] = name(*options.scale_order);
  result["job"] = job_json(product.shape, element_type(format), cost_of(plan, explanation.backend),
                           std::move(band));
  return result;
}

Json run_band(Call& call) {
  call.accept({"transposeB"});
  GemmOptions options = gemm_options(call);
  options.extras = extras_of_band(call);
  const Matrix a = band_codes(call, "a", call.format("aFormat"));
  const Matrix stored = band_codes(call, "b", call.format("bFormat"));
  const Matrix b = call.flag("transposeB") ? stored.transposed() : stored;
  const Plan plan = plan_gemm(detail::problem_of(a, b, options.extras), options).plan;
  const std::size_t size = output_bytes(plan);
  const auto out = detail::allocate(size);
  run_gemm(plan, a, b, options.extras, {out.get(), size}, {backend_of(call)});
  return call.give({out.get(), size}, "Uint8Array");
}

Json plan_exact(Call& call) {
  accept_exact_options(call);
  const Tensor a = exact_operand(call, "a");
  const Tensor b = exact_operand(call, "b");
  const auto orientation =
      detail::orientation_of(call.argument("b").rows_along_k, call.flag("transposeB"));
  const detail::GemmShape shape = detail::gemm_shape(a, b, orientation, {}, camel_case);
  check_product_fits(shape.sizes, a, b, sizeof(double));
  const GemmOptions scales = with_given_scales(call, {}, shape.sizes);
  if (info(scales.recipe.value_or(Recipe::tensorwise)).block != 0)
    throw InvalidArgumentError("an exact product takes block scales only as an operand's own");
  detail::check_shapes({shape.sizes.m, shape.sizes.n}, {}, scales.extras);

  Json options{{"scaleA", detail::json_number(scales.scale_a)},
               {"scaleB", detail::json_number(scales.scale_b)}};
  for (const char* key : {"aFormat", "bFormat"}) {
    if (const auto format = call.format(key)) options[key] = name(*format);
  }
  const bool is_e4m3 = a.type == ElementType::e4m3 && b.type == ElementType::e4m3;
  Json result{{"job", job_json(shape, ElementType::fp64, is_e4m3 ? 4 : 60, std::move(options))}};
  give_extras(call, scales.extras, shape.sizes.m, result);
  return result;
}

Json run_exact_band(Call& call) {
  accept_exact_options(call);
  const Tensor a = call.load(exact_operand(call, "a"));
  const Tensor b = call.load(exact_operand(call, "b"));
  std::vector<double> out = exact_product(a, call.flag("transposeB") ? b.transposed() : b);
  const Extras extras = extras_of_band(call);
  const double scale = double{call.scale("scaleA").value_or(1)} * call.scale("scaleB").value_or(1);
  const auto at = [](const std::optional<Matrix>& vector, std::int64_t index) -> double {
    return vector ? detail::element_of(*vector, index) : 1;
  };
  const std::int64_t n = call.flag("transposeB") ? b.rows() : b.columns();
  for (std::int64_t i = 0; i < std::ssize(out); ++i) {
    out[i] *= scale * at(extras.row_scales, i / n) * at(extras.column_scales, i % n);
    if (extras.bias) out[i] += at(extras.bias, i % n);
  }
  return call.give(std::as_bytes(std::span(out)), "Uint8Array");
}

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
  const Plan& plan = explanation.plan.value();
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
  call.accept({"exhaustive"});
  detail::ProductRequest request = product_request(call);
  load_operands(call, request);
  const IdentifyOptions search{.exhaustive = call.flag("exhaustive"),
                               .slow = call.options().find("fast") && !request.options.fast,
                               .fused_bias = call.options().find("biasOrder").has_value()};
  const detail::IdentifyRecord record =
      run_identify(request, call.tensor("out"), call.format("outDtype"), search, camel_case);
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
  const Witness witness = distinguish(preset_text(call, "first"), preset_text(call, "second"),
                                      call.format("format").value_or(Format::e4m3));
  return {{"a", call.give(witness.a)},
          {"b", call.give(witness.b)},
          {"first", call.give(witness.first_output)},
          {"second", call.give(witness.second_output)},
          {"differing", witness.differing}};
}

Json explain_call(Call& call) {
  call.accept({"M", "N", "K"});
  const GemmOptions options = options_without_operands(call);
  const Problem problem = problem_of(call);
  const Explanation explanation = explain(problem, options, backend_of(call));
  Json json = detail::explanation_json(problem, options, explanation);
  json["validation"] = "ok";
  try {
    if (explanation.refusal) std::rethrow_exception(explanation.refusal);
  } catch (const Error& error) {
    json["validation"] = call.describe(error);
  }
  return json;
}

Json sweep_call(Call& call) {
  call.accept({"M", "N", "K", "to"});
  const GemmOptions options = options_without_operands(call);
  const Problem problem = problem_of(call);
  return detail::to_json_list(
      sweep_m(problem, options, problem.m, call.options().at("to").integer(0, max_dimension)));
}

}  // namespace mmaemu::wasm
