#include "bindings/product.h"

#include <fmt/format.h>

#include "bindings/operations.h"

namespace mmaemu::wasm {
namespace {

using detail::StoredOperand;

SplitRequest split_request(const detail::JsonField& field) {
  if (field.is_text()) return parse_splitk(field.text());
  if (!field.is_object()) return parse_splitk(std::to_string(field.integer(1, max_splits)));
  field.allow({"S", "scheme"});
  const auto scheme = field.find("scheme");
  return parse_splitk(
      fmt::format("{},{}", field.at("S").integer(1, max_splits), scheme ? scheme->text() : "none"));
}

double elements_of(std::int64_t rows, std::int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(columns);
}

/// A number, or a tensor.
std::optional<Tensor> scale_of(Call& call, const std::string& key) {
  const auto number = call.scale(key);
  return number ? detail::tensor_of(*number) : call.optional_tensor(key);
}

/// The options, with the scales and the bias among them.
detail::ProductRequest epilogue_request(Call& call, const GemmOptions& options) {
  detail::ProductRequest request{.bias = call.optional_tensor("bias"), .options = options};
  request.scale_result = scale_of(call, "scaleResult");
  if (auto scale = scale_of(call, "scaleA")) request.scales[0] = {std::move(*scale)};
  if (auto scale = scale_of(call, "scaleB")) request.scales[1] = {std::move(*scale)};
  return request;
}

}  // namespace

GemmOptions gemm_options(Call& call) {
  call.accept({"profile", "preset",      "gpu",        "aFormat",   "bFormat",   "outDtype",
               "fast",    "splitk",      "strict",     "workspace", "forgiving", "scaleA",
               "scaleB",  "scaleResult", "accumulate", "backend",   "recipe",    "bias",
               "restart", "scaleOrder",  "biasOrder",  "sparseA",   "lookupB",   "tf32Rounding"});
  GemmOptions options{.preset = preset_text(call),
                      .fast = call.flag("fast"),
                      .accumulate = call.flag("accumulate"),
                      .profile = call.text("profile"),
                      .gpu = call.text("gpu"),
                      .strict = call.flag("strict"),
                      .forgiving = call.flag("forgiving"),
                      .catalog = catalog(),
                      .recipe = call.recipe(),
                      .sparse_a = call.flag("sparseA"),
                      .lookup_b = call.flag("lookupB")};
  options.out_dtype = call.format("outDtype").value_or(options.out_dtype);
  options.scale_a = call.scale("scaleA").value_or(options.scale_a);
  options.scale_b = call.scale("scaleB").value_or(options.scale_b);
  options.scale_result = call.scale("scaleResult").value_or(options.scale_result);
  if (const auto split = call.options().find("splitk")) options.splitk = split_request(*split);
  if (const auto interval = call.options().find("restart"))
    options.restart = static_cast<int>(interval->integer(1, max_dimension));
  if (const auto order = call.options().find("scaleOrder"))
    options.scale_order = order->parse(parse_scale_order);
  if (const auto order = call.options().find("biasOrder"))
    options.bias_order = order->parse(parse_bias_order);
  if (const auto size = call.options().find("workspace")) {
    options.workspace = size->integer(0, max_workspace);
  }
  return options;
}

std::string backend_of(Call& call) {
  const std::string name = call.text("backend");
  return name.empty() ? RunOptions().backend : name;
}

void check_product_fits(const Shape& sizes, const Tensor& a, const Tensor& b, int out_bytes) {
  check_fits(fmt::format("the operands and the output of {}", to_string(sizes)),
             elements_of(sizes.m, sizes.k) * element_bytes(a.type) +
                 elements_of(sizes.n, sizes.k) * element_bytes(b.type) +
                 elements_of(sizes.m, sizes.n) * out_bytes);
}

detail::ProductRequest product_request(Call& call) {
  call.accept({"transposeB", "round", "quantize", "prune", "blockScaleA", "blockScaleB", "c",
               "aPositions", "bTables", "threads", "signal", "onProgress"});
  detail::ProductRequest request = epilogue_request(call, gemm_options(call));
  request.c = call.optional_tensor("c");
  request.transpose_b = call.flag("transposeB");
  request.conversion =
      detail::choose_conversion(call.flag("round"), call.flag("quantize"), camel_case);
  request.prune = call.flag("prune");
  request.tf32_rounding = call.tf32_rounding();
  for (const auto& [operand, name, blocks] :
       {std::tuple{&request.a, "a", "blockScaleA"}, {&request.b, "b", "blockScaleB"}}) {
    *operand = call.stored(name);
    if (const auto stated = call.format(std::string(name) + "Format")) operand->format = stated;
    if (auto scales = call.optional_tensor(blocks))
      operand->replace_block_scales(std::move(*scales));
  }
  if (call.has("aPositions")) request.a.positions = call.tensor("aPositions");
  if (call.has("bTables")) request.b.tables = call.tensor("bTables");
  return request;
}

void load_operands(const Call& call, detail::ProductRequest& request) {
  for (StoredOperand* operand : {&request.a, &request.b})
    operand->elements = call.load(operand->elements);
}

detail::PreparedProduct outline_of(const detail::ProductRequest& request) {
  const GemmOptions& options = request.options;
  check_product_fits(product_shape(request, camel_case).sizes, request.a.elements,
                     request.b.elements,
                     info(options.accumulate ? Format::fp32 : options.out_dtype).bytes);
  return outline_product(request, camel_case);
}

detail::PreparedProduct read_product(Call& call) {
  detail::ProductRequest request = product_request(call);
  outline_of(request);
  load_operands(call, request);
  return prepare_product(request, camel_case);
}

GemmOptions with_given_scales(Call& call, const GemmOptions& options, const Shape& sizes) {
  detail::ProductRequest request = epilogue_request(call, options);
  if (call.has("a")) request.a.scale = call.stored("a").scale;
  if (call.has("b")) request.b.scale = call.stored("b").scale;
  return detail::options_without_operands(request, sizes);
}

GemmOptions options_without_operands(Call& call) {
  const GemmOptions options = gemm_options(call);
  for (const std::string& name : call.argument_names()) {
    if (name != "bias" && !name.starts_with("scale"))
      throw InvalidArgumentError(fmt::format("{} is for a call that has operands", name));
  }
  const Problem problem = problem_of(call);
  return with_given_scales(call, options, {problem.m, problem.n, problem.k});
}

Problem problem_of(Call& call) {
  const auto size = [&](const char* key) {
    return call.options().at(key).integer(0, max_dimension);
  };
  const Format usual = info(call.recipe().value_or(Recipe::tensorwise)).element_format;
  return {size("M"), size("N"), size("K"), call.format("aFormat").value_or(usual),
          call.format("bFormat").value_or(usual)};
}

}  // namespace mmaemu::wasm
