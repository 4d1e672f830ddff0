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

/// What an option gives replaces what the operand has. `letter` is "A" or "B".
void apply_scales(Call& call, const std::string& letter, StoredOperand& operand) {
  const std::string key = "scale" + letter;
  if (!call.scale(key) && !call.has(key)) return;
  operand.scale = call.scale(key);
  operand.line_scales.reset();
  if (call.has(key)) operand.set_scales(call.tensor(key));
}

}  // namespace

GemmOptions gemm_options(Call& call) {
  call.accept({"profile", "preset",      "gpu",        "aFormat",   "bFormat",   "outDtype",
               "fast",    "splitk",      "strict",     "workspace", "forgiving", "scaleA",
               "scaleB",  "scaleResult", "accumulate", "backend",   "recipe",    "bias",
               "restart", "scaleOrder",  "biasOrder",  "sparseA",   "lookupB"});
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
  const GemmOptions options = gemm_options(call);
  detail::ProductRequest request{
      call.stored("a"),
      call.stored("b"),
      call.optional_tensor("bias"),
      call.optional_tensor("c"),
      call.flag("transposeB"),
      detail::choose_conversion(call.flag("round"), call.flag("quantize"), camel_case),
      call.flag("prune"),
      options};
  for (const auto& [operand, letter] : {std::pair{&request.b, "B"}, {&request.a, "A"}}) {
    const std::string name = operand->elements.label;
    if (const auto stated = call.format(name + "Format")) operand->format = stated;
    apply_scales(call, letter, *operand);
    if (auto scales = call.optional_tensor(std::string("blockScale") + letter))
      operand->block_scales = std::move(scales);
    const auto own = call.argument(name).recipe;
    if (!request.options.recipe && own != Recipe::tensorwise) request.options.recipe = own;
  }
  if (call.has("aPositions")) request.a.positions = call.tensor("aPositions");
  if (call.has("bTables")) request.b.tables = call.tensor("bTables");
  return request;
}

void load_operands(const Call& call, detail::ProductRequest& request) {
  for (StoredOperand* operand : {&request.a, &request.b})
    operand->elements = call.load(operand->elements);
}

detail::PreparedProduct read_product(Call& call, bool with_codes) {
  detail::ProductRequest request = product_request(call);
  const GemmOptions& options = request.options;
  check_product_fits(product_shape(request, camel_case).sizes, request.a.elements,
                     request.b.elements,
                     info(options.accumulate ? Format::fp32 : options.out_dtype).bytes);
  if (with_codes) load_operands(call, request);
  return prepare_product(request, camel_case, [&](const Tensor& tensor) {
    return with_codes ? tensor : call.load(tensor);
  });
}

GemmOptions with_given_scales(Call& call, const GemmOptions& options) {
  StoredOperand a{.scale = call.has("a") ? call.argument("a").scale : std::nullopt};
  StoredOperand b{.scale = call.has("b") ? call.argument("b").scale : std::nullopt};
  apply_scales(call, "A", a);
  apply_scales(call, "B", b);
  return with_epilogue_inputs(options, a, b, call.optional_tensor("bias"));
}

GemmOptions options_without_operands(Call& call) {
  const GemmOptions options = gemm_options(call);
  for (const std::string& name : call.argument_names()) {
    if (name != "bias" && !name.starts_with("scale"))
      throw InvalidArgumentError(fmt::format("{} is for a call that has operands", name));
  }
  return with_given_scales(call, options);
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
