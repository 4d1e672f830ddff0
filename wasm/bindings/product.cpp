#include "bindings/product.h"

#include <fmt/format.h>

#include "bindings/operations.h"
#include "kernel/cpu_kernels.h"
#include "plan/planner.h"

namespace mmaemu::wasm {
namespace {

using detail::StoredOperand;

double elements_of(std::int64_t rows, std::int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(columns);
}

}  // namespace

void check_product_fits(const Shape& sizes, const Tensor& a, const Tensor& b, int out_bytes) {
  check_fits(fmt::format("the operands and the output of {}", to_string(sizes)),
             elements_of(sizes.m, sizes.k) * element_bytes(a.type) +
                 elements_of(sizes.n, sizes.k) * element_bytes(b.type) +
                 elements_of(sizes.m, sizes.n) * out_bytes);
}

detail::Request product_request(Call& call, unsigned further_calls) {
  const unsigned calls = detail::Taker::gemm | further_calls;
  accept_options(call, calls);
  call.accept({"signal", "onProgress"});
  detail::Request request = read_options(call, calls);
  request.take_operand(detail::Side::a, call.stored("a"));
  request.take_operand(detail::Side::b, call.stored("b"));
  return request;
}

void load_operands(const Call& call, detail::Request& request) {
  for (StoredOperand* operand : {&request.a, &request.b})
    operand->elements = call.load(operand->elements);
}

detail::PreparedProduct outline_of(const detail::Request& request) {
  const GemmOptions& options = request.options;
  check_product_fits(product_shape(request, camel_case).sizes, request.a.elements,
                     request.b.elements,
                     info(options.accumulate ? Format::fp32 : options.out_dtype).bytes);
  return outline_product(request, camel_case);
}

detail::PreparedProduct read_product(Call& call) {
  detail::Request request = product_request(call);
  outline_of(request);
  load_operands(call, request);
  return prepare_product(request, camel_case);
}

Explanation planned(const detail::PreparedProduct& product, const std::string& backend) {
  Explanation explanation = explain(product.problem(), product.options, backend);
  detail::plan_in(explanation);
  return explanation;
}

Json describe_plan(const detail::PreparedProduct& product, const Explanation& explanation) {
  const Problem problem = product.problem();
  const Plan& plan = detail::plan_in(explanation);
  const Inputs& inputs = plan.inputs();
  Json json = detail::explanation_json(problem, product.options, explanation);
  json["a"] = detail::to_json(product.a);
  json["b"] = detail::to_json(product.b);
  json["cost"] = detail::cost_of(plan, explanation.backend);
  json["exact_cost"] = detail::exact_cost(
      problem.a_format == Format::e4m3 && problem.b_format == Format::e4m3 &&
      inputs.recipe == Recipe::tensorwise && !inputs.sparse_a && !inputs.lookup_b);
  return json;
}

}  // namespace mmaemu::wasm
