// Attention is planned once. JavaScript then has its heads run, in bands of rows.
#include <bit>
#include <numeric>

#include "attention/rows.h"
#include "bindings/operations.h"
#include "files/tensors.h"
#include "kernel/gemm_data.h"
#include "report/attention_json.h"

namespace mmaemu::wasm {
namespace {

using PlanBytes = std::array<std::byte, sizeof(AttentionPlan)>;

struct AttentionCall {
  detail::Request request;
  detail::AttentionTensors tensors;
  detail::AttentionOutline outline;

  AttentionCall(Call& call, detail::AttentionTensors given)
      : request(request_of(call)), tensors(std::move(given)), outline(request, tensors) {}
  explicit AttentionCall(Call& call)
      : AttentionCall(call, {call.stored("q"), call.stored("k"), call.stored("v")}) {}

  [[nodiscard]] PlannedAttention plan() const {
    return plan_attention(outline.problem, outline.options);
  }

  detail::AttentionInputs load(const Call& call) {
    check_fits("Q, K, V and the output", outline.bytes);
    for (detail::StoredOperand& each : tensors) each.elements = call.load(each.elements);
    return {request, tensors, outline};
  }

 private:
  static detail::Request request_of(Call& call) {
    accept_options(call, detail::Taker::attention);
    call.accept({"signal", "onProgress"});
    return read_options(call, detail::Taker::attention);
  }
};

/// What bands.ts needs of some heads of K and V. Its `a` is the numbers of its rows.
Json piece_of(Call& call, const AttentionPlan& whole, const AttentionOperands& operands,
              const detail::LineRange& heads, const std::string& backend) {
  const AttentionPlan plan = whole.part(heads.count);
  const AttentionProblem& problem = plan.problem();
  const std::int64_t in_head = problem.group() * problem.queries;
  std::vector<std::int32_t> numbers(problem.rows());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<float> descales;
  for (const auto* all : {&operands.q_descale, &operands.k_descale, &operands.v_descale}) {
    for (std::int64_t i = 0; i < heads.count; ++i)
      descales.push_back(detail::descale_of(*all, heads.first + i));
  }
  const auto own = std::bit_cast<PlanBytes>(plan);
  const auto part = [&](const Matrix& matrix, std::int64_t length) {
    return call.give(detail::rows_in(matrix, {heads.first * length, heads.count * length}));
  };
  return {
      {"firstRow", heads.first * in_head},
      {"rows", problem.rows()},
      {"options", {{"backend", backend}}},
      {"byRow",
       {{"a", call.give(Matrix::row_major(numbers.data(), Format::fp32, problem.rows(), 1))}}},
      {"shared",
       {{"q", part(operands.q, in_head)},
        {"k", part(operands.k, problem.keys)},
        {"v", part(operands.v, problem.keys)},
        {"descales", call.give(Matrix::row_major(descales.data(), Format::fp32, 3, heads.count))},
        {"plan", call.give(Matrix::row_major(own.data(), Format::e4m3, 1, own.size()))}}}};
}

}  // namespace

Json plan_attention_call(Call& call) {
  AttentionCall given(call);
  const AttentionProblem& problem = given.outline.problem;
  const detail::AttentionExplanation explanation(given.outline, given.request.backend);
  const AttentionPlan& plan = explanation.planned.plan;
  const AttentionOperands operands = given.load(call).operands;
  detail::check_operands(plan, operands);
  Json pieces = Json::array();
  // A piece costs a call of its own, and each of its bands a copy of its operands.
  const std::int64_t heads = problem.rows() > 0 ? problem.batch * problem.kv_heads : 0;
  const std::int64_t together =
      1 + (1 << 18) / ((problem.group() * problem.queries + 2 * problem.keys) * problem.size + 1);
  for (std::int64_t first = 0; first < heads; first += together) {
    pieces.push_back(piece_of(call, plan, operands, {first, std::min(together, heads - first)},
                              explanation.backend));
  }
  // A row of the job is one of the output, and then its log-sum-exp.
  return {{"plan", detail::to_json(explanation)},
          {"lseShape", given.outline.lse_shape()},
          {"hasTokensFirst", given.outline.has_tokens_first},
          {"job",
           {{"M", problem.rows()},
            {"N", problem.size + 2},
            {"K", 2 * problem.keys},
            {"shape", given.outline.shape},
            {"array", "Uint16Array"},
            {"cost", detail::attention_cost(plan, explanation.backend)},
            {"pieces", std::move(pieces)}}}};
}

Json run_attention_band(Call& call) {
  call.accept({"backend"});
  const auto plan =
      std::bit_cast<AttentionPlan>(detail::load<PlanBytes>(call.tensor("plan").data, 0));
  const auto codes = [&](const char* name) {
    return detail::view_of(call.tensor(name), plan.problem().format);
  };
  const Tensor all = call.tensor("descales");
  const auto descales = [&](int operand) {
    const float* first = static_cast<const float*>(all.data) + operand * all.columns();
    return std::vector(first, first + all.columns());
  };
  const AttentionOperands operands{codes("q"),  codes("k"),  codes("v"),
                                   descales(0), descales(1), descales(2)};
  const Tensor numbers = call.tensor("a");
  const std::size_t rows = numbers.size();
  const std::size_t row_bytes = 2 * plan.problem().size;
  std::vector<std::byte> out(rows * row_bytes);
  std::vector<float> lse(rows);
  detail::run_rows({plan, operands, detail::load<std::int32_t>(numbers.data, 0), numbers.size(),
                    out.data(), lse.data()},
                   {call.text("backend")});
  std::vector<std::byte> both(rows * (row_bytes + 4));
  for (std::size_t row = 0; row < rows; ++row) {
    std::byte* end = std::copy_n(&out[row * row_bytes], row_bytes, &both[row * (row_bytes + 4)]);
    detail::store(end, 0, lse[row]);
  }
  return call.give(both, "Uint8Array");
}

Json explain_attention_call(Call& call) {
  call.accept({"q", "k"});
  accept_options(call, detail::Taker::attention);
  const auto outline = [&](const char* key) {
    detail::StoredOperand operand{{.label = key}};
    for (const detail::JsonField& size : call.options().at(key).items(64))
      operand.elements.shape.push_back(size.integer(0, max_dimension));
    return operand;
  };
  const AttentionCall given(call, {outline("q"), outline("k"), outline("k")});
  return detail::to_json(detail::AttentionExplanation(given.outline, given.request.backend));
}

Json attention_errors_call(Call& call) {
  AttentionCall given(call);
  const AttentionPlan plan = given.plan().plan;
  return detail::to_json(given.load(call).errors(plan, given.request.backend));
}

Json trace_attention_call(Call& call) {
  call.accept({"row", "column"});
  AttentionCall given(call);
  const AttentionPlan plan = given.plan().plan;
  const auto index = [&](const char* key) {
    return call.options().at(key).integer(0, max_dimension);
  };
  return detail::to_json(trace_attention(plan, given.load(call).operands, index("row"),
                                         index("column"), given.request.backend));
}

Json identify_attention_call(Call& call) {
  AttentionCall given(call);
  return detail::to_json(search_attention(given.outline, call.tensor("out"),
                                          given.load(call).operands, {given.request.backend}));
}

}  // namespace mmaemu::wasm
