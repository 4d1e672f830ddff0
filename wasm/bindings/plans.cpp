// Plans that are not run.
#include "bindings/operations.h"
#include "bindings/product.h"

namespace mmaemu::wasm {
namespace {

struct Question {
  Problem problem;
  GemmOptions options;
  std::string backend;
};

/// For a call that has sizes in place of operands.
Question read_question(Call& call) {
  call.accept({"M", "N", "K"});
  accept_options(call, detail::Taker::explain);
  for (const std::string& name : call.argument_names()) {
    if (!call.accepts(name)) throw InvalidArgumentError(name + " is for a call that has operands");
  }
  const detail::Request request = read_options(call, detail::Taker::explain);
  const auto size = [&](const char* key) {
    return call.options().at(key).integer(0, max_dimension);
  };
  const Shape sizes{size("M"), size("N"), size("K")};
  return {request.problem_of(sizes), options_without_operands(request, sizes), request.backend};
}

}  // namespace

Json plan_call(Call& call) {
  const detail::Request request = product_request(call);
  const detail::PreparedProduct product = outline_of(request);
  return describe_plan(product, planned(product, request.backend));
}

Json explain_call(Call& call) {
  const auto [problem, options, backend] = read_question(call);
  const Explanation explanation = explain(problem, options, backend);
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
  call.accept({"to"});
  const auto [problem, options, backend] = read_question(call);
  return detail::to_json_list(
      sweep_m(problem, options, problem.m, call.options().at("to").integer(0, max_dimension)));
}

Json explain_model_call(Call& call) {
  call.accept({"from", "to", "tensorParallel"});
  accept_options(call, detail::Taker::explain);
  const detail::Request request = read_options(call, detail::Taker::explain);
  const auto ranks = call.options().find("tensorParallel");
  const Tensor file = call.tensor("config");
  const Model model =
      read_model(bytes_of(file), ranks ? static_cast<int>(ranks->integer(1, max_dimension)) : 1);
  const auto size = [&](const char* key) {
    return call.options().at(key).integer(0, max_dimension);
  };
  const auto [m, n, k, a, b] = request.problem_of({});
  Json json{{"model_type", model.type}, {"notes", model.notes}};
  for (const LayerSweep& layer : sweep_model(
           model, a, b, options_without_operands(request, {1, 1, 1}), size("from"), size("to")))
    json["layers"].push_back(
        detail::to_json(layer, [&](const Error& error) { return call.describe(error); }));
  return json;
}

}  // namespace mmaemu::wasm
