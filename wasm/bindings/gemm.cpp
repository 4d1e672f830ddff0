// Products. One is planned for its whole shape, and JavaScript then has it run in bands of rows.
#include <fmt/format.h>

#include "analysis/choose_operand.h"
#include "bindings/operations.h"
#include "mmaemu/exact.h"
#include "support/memory.h"

namespace mmaemu::wasm {
namespace {

using detail::Input;

SplitRequest split_request(const detail::JsonField& field) {
  if (field.is_text()) return parse_splitk(field.text());
  if (!field.is_object()) return parse_splitk(std::to_string(field.integer(1, max_splits)));
  field.allow({"S", "scheme"});
  const auto scheme = field.find("scheme");
  return parse_splitk(
      fmt::format("{},{}", field.at("S").integer(1, max_splits), scheme ? scheme->text() : "none"));
}

GemmOptions gemm_options(Call& call) {
  call.accept({"profile", "preset", "gpu", "aFormat", "bFormat", "outDtype", "fast", "splitk",
               "strict", "workspace", "forgiving", "scaleA", "scaleB", "scaleResult", "accumulate",
               "backend"});
  GemmOptions options{.preset = preset_text(call),
                      .fast = call.flag("fast"),
                      .accumulate = call.flag("accumulate"),
                      .profile = call.text("profile"),
                      .gpu = call.text("gpu"),
                      .strict = call.flag("strict"),
                      .forgiving = call.flag("forgiving"),
                      .catalog = catalog()};
  options.out_dtype = call.format("outDtype").value_or(options.out_dtype);
  options.scale_a = call.scale("scaleA").value_or(options.scale_a);
  options.scale_b = call.scale("scaleB").value_or(options.scale_b);
  options.scale_result = call.scale("scaleResult").value_or(options.scale_result);
  if (const auto split = call.options().find("splitk")) options.splitk = split_request(*split);
  if (const auto size = call.options().find("workspace")) {
    options.workspace = size->integer(0, max_workspace);
  }
  return options;
}

std::string backend_of(Call& call) {
  const std::string name = call.text("backend");
  return name.empty() ? RunOptions().backend : name;
}

double elements_of(std::int64_t rows, std::int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(columns);
}

void check_product_fits(const Shape& sizes, const Tensor& a, const Tensor& b, int out_bytes) {
  check_fits(fmt::format("the operands and the output of {}", to_string(sizes)),
             elements_of(sizes.m, sizes.k) * element_bytes(a.type) +
                 elements_of(sizes.n, sizes.k) * element_bytes(b.type) +
                 elements_of(sizes.m, sizes.n) * out_bytes);
}

/// A product's operands and options, as the command line has them after reading its files.
class Product {
 public:
  /// Without `with_codes`, an operand that already holds its codes stays in JavaScript.
  Product(Call& call, bool with_codes) {
    call.accept({"transposeB", "round", "quantize", "threads", "signal", "onProgress"});
    options = gemm_options(call);
    conversion_ = detail::choose_conversion(call.flag("round"), call.flag("quantize"), camel_case);
    const Argument given_a = call.argument("a");
    const Argument given_b = call.argument("b");
    shape = detail::gemm_shape(given_a.tensor, given_b.tensor, call.flag("transposeB"), options,
                               camel_case);
    check_product_fits(shape.sizes, given_a.tensor, given_b.tensor,
                       info(options.accumulate ? Format::fp32 : options.out_dtype).bytes);
    inputs.push_back(read(call, given_a, with_codes, options.scale_a));
    inputs.push_back(read(call, given_b, with_codes, options.scale_b));
  }

  [[nodiscard]] const Operand& a() const { return inputs[0].operand; }
  [[nodiscard]] Operand b() const {
    return shape.b_transposed ? inputs[1].operand.transposed() : inputs[1].operand;
  }
  [[nodiscard]] Problem problem() const {
    return {shape.sizes.m, shape.sizes.n, shape.sizes.k, a().codes.format, b().codes.format};
  }

  /// Throws the refusal, if there is one.
  [[nodiscard]] Explanation planned(const std::string& backend) const {
    Explanation explanation = explain(problem(), options, backend);
    if (explanation.refusal) std::rethrow_exception(explanation.refusal);
    return explanation;
  }
  [[nodiscard]] Json describe(const Explanation& explanation) const {
    Json plan = detail::explanation_json(problem(), options, explanation);
    for (const Input& input : inputs) plan[input.label] = detail::to_json(input);
    return plan;
  }

  GemmOptions options;
  detail::GemmShape shape;
  std::vector<Input> inputs;

 private:
  Input read(Call& call, const Argument& given, bool with_codes, float& scale) const {
    const std::string& name = given.tensor.label;
    const auto stated = call.format(name + "Format");
    const OperandOptions how{stated ? stated : given.format, conversion_, name + "_format"};
    const bool stays = !with_codes && detail::choose_operand(given.tensor, how).is_view;
    Input input(stays ? given.tensor : call.load(given.tensor), how);

    const std::string option = "scale_" + name;
    const bool has_option = call.scale(camel_case(option)).has_value();
    if (given.scale && !has_option) scale = *given.scale;
    adopt_scale(input, option, has_option || given.scale, scale, camel_case);
    return input;
  }

  Conversion conversion_{};
};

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

Matrix band_codes(Call& call, const std::string& name) {
  const Tensor tensor = call.load(call.argument(name).tensor);
  Matrix codes = Matrix::row_major(tensor.data, call.format(name + "Format").value_or(Format{}),
                                   tensor.rows(), tensor.columns());
  if (info(codes.format).bytes != element_bytes(tensor.type)) {
    throw InvalidArgumentError(name + " was changed during the call");
  }
  codes.owner = tensor.owner;
  return codes;
}

Problem problem_of(Call& call) {
  const auto size = [&](const char* key) {
    return call.options().at(key).integer(0, max_dimension);
  };
  Problem problem{size("M"), size("N"), size("K")};
  problem.a_format = call.format("aFormat").value_or(problem.a_format);
  problem.b_format = call.format("bFormat").value_or(problem.b_format);
  return problem;
}

Tensor exact_operand(Call& call, const std::string& name) {
  return as_values(call.argument(name).tensor, call.format(name + "Format"));
}

void accept_exact_options(Call& call) {
  call.accept(
      {"transposeB", "aFormat", "bFormat", "scaleA", "scaleB", "threads", "signal", "onProgress"});
}

}  // namespace

Json plan_product(Call& call) {
  const Product product(call, false);
  const GemmOptions& options = product.options;
  const Problem problem = product.problem();
  const Explanation explanation = product.planned(backend_of(call));

  const Format format = explanation.plan.value().epilogue().format;
  Json result{{"plan", product.describe(explanation)}, {"format", name(format)}};
  for (const Input& input : product.inputs) {
    const Matrix& codes = input.operand.codes;
    if (codes.owner) result["converted"][input.label] = call.give(codes, input.shape);
  }
  // With the split given, a preset has the whole problem's plan at any M.
  result["job"] =
      job_json(product.shape, element_type(format), explanation.backend == "reference" ? 200 : 1,
               {{"preset", explanation.preset},
                {"splitk", to_string(explanation.decision.value().split)},
                {"fast", options.fast},
                {"aFormat", name(problem.a_format)},
                {"bFormat", name(problem.b_format)},
                {"outDtype", name(options.out_dtype)},
                {"scaleA", detail::json_number(options.scale_a)},
                {"scaleB", detail::json_number(options.scale_b)},
                {"scaleResult", detail::json_number(options.scale_result)},
                {"accumulate", options.accumulate},
                {"backend", explanation.backend}});
  return result;
}

Json run_band(Call& call) {
  call.accept({"transposeB"});
  const GemmOptions options = gemm_options(call);
  const Matrix a = band_codes(call, "a");
  const Matrix stored = band_codes(call, "b");
  const Matrix b = call.flag("transposeB") ? stored.transposed() : stored;
  const Plan plan = plan_gemm({a.rows, b.columns, a.columns, a.format, b.format}, options).plan;
  const std::size_t size = output_bytes(plan);
  const auto out = detail::allocate(size);
  run_gemm(plan, a, b, {out.get(), size}, {backend_of(call)});
  return call.give({out.get(), size}, "Uint8Array");
}

Json plan_exact(Call& call) {
  accept_exact_options(call);
  const Tensor a = exact_operand(call, "a");
  const Tensor b = exact_operand(call, "b");
  const detail::GemmShape shape = detail::gemm_shape(a, b, call.flag("transposeB"), {}, camel_case);
  check_product_fits(shape.sizes, a, b, sizeof(double));

  Json options = Json::object();
  for (const Tensor* tensor : {&a, &b}) {
    const std::string& name = tensor->label;
    if (const auto format = call.format(name + "Format"))
      options[name + "Format"] = mmaemu::name(*format);
    const std::string key = camel_case("scale_" + name);
    options[key] =
        detail::json_number(call.scale(key).value_or(call.argument(name).scale.value_or(1)));
  }
  const bool is_e4m3 = a.type == ElementType::e4m3 && b.type == ElementType::e4m3;
  return job_json(shape, ElementType::fp64, is_e4m3 ? 4 : 60, std::move(options));
}

Json run_exact_band(Call& call) {
  accept_exact_options(call);
  const Tensor a = call.load(exact_operand(call, "a"));
  const Tensor b = call.load(exact_operand(call, "b"));
  std::vector<double> out = exact_product(a, call.flag("transposeB") ? b.transposed() : b);
  const double scale = double{call.scale("scaleA").value_or(1)} * call.scale("scaleB").value_or(1);
  for (double& value : out) value *= scale;
  return call.give(std::as_bytes(std::span(out)), "Uint8Array");
}

Json report_error(Call& call) {
  const Product product(call, true);
  const Plan plan = plan_gemm(product.problem(), product.options).plan;
  const Tensor given = call.tensor("out");
  const Format format = plan.epilogue().format;
  if (given.type != element_type(format) || given.shape != product.shape.output) {
    throw InvalidArgumentError(
        fmt::format("out is not the {} output of these operands and options", name(format)));
  }
  const Matrix out = Matrix::row_major(given.data, format, plan.problem().m, plan.problem().n);
  return detail::to_json(error_report(product.a(), product.b(), product.options, out, plan));
}

Json trace_call(Call& call) {
  call.accept({"row", "column"});
  const Product product(call, true);
  const auto index = [&](const char* key) {
    return call.options().at(key).integer(0, max_dimension);
  };
  const Explanation explanation = product.planned("reference");
  const Plan& plan = explanation.plan.value();
  Json json = detail::to_json(
      trace_output(plan, product.a().codes, product.b().codes, index("row"), index("column")),
      plan);
  json["plan"] = product.describe(explanation);
  return json;
}

Json explain_call(Call& call) {
  call.accept({"M", "N", "K"});
  const GemmOptions options = gemm_options(call);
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
  const GemmOptions options = gemm_options(call);
  const Problem problem = problem_of(call);
  return detail::to_json_list(
      sweep_m(problem, options, problem.m, call.options().at("to").integer(0, max_dimension)));
}

}  // namespace mmaemu::wasm
