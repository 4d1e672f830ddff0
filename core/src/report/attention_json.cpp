#include "report/attention_json.h"

#include <fmt/format.h>

#include "support/strings.h"

namespace mmaemu::detail {
namespace {

Json configuration_json(const AttentionConfiguration& each) {
  return {{"kernel", name(each.kernel)},
          {"preset", each.preset},
          {"key_block", each.key_block},
          {"splits", each.splits}};
}

std::string text_of(const AttentionConfiguration& each) {
  return fmt::format("{} on {}, blocks of {} keys, S = {}", name(each.kernel), each.preset,
                     each.key_block, each.splits);
}

Json report_of(const AttentionSearchRecord& record) {
  const auto& [result, options, problem, rounded] = record;
  Json lines = Json::array();
  const auto add = [&](const char* label, const std::string& text) {
    lines.push_back({{"label", label}, {"text", text}});
  };
  const std::int64_t outputs = problem.rows() * problem.size;
  const std::string tried = counted(result.configurations, "configuration");
  if (rounded > 0) {
    add("note", fmt::format("rounding the output to {} changed {}", name(problem.out_format()),
                            counted(rounded, "value")));
  }
  if (!result.nearest) {
    add("verdict", fmt::format("exact: every bit of {} is given by {} of {}",
                               counted(outputs, "output"), result.matches.size(), tried));
    for (const AttentionConfiguration& each : result.matches)
      add(&each == result.matches.data() ? "matches" : "", text_of(each));
    return lines;
  }
  constexpr std::array<std::string_view, 4> meanings{
      "", "it errs no more than a right kernel of another order",
      "its large error could be that of the nearest, or a fault's",
      "it errs more than FlashAttention's roundings can"};
  add("verdict", fmt::format("{}: none of {} gives these bits, and {}", name(result.verdict), tried,
                             meanings.at(static_cast<std::size_t>(result.verdict))));
  add("judged",
      fmt::format(
          "{}, {}",
          describe(KeyWindow{options.window.left, options.causal ? 0 : options.window.right}),
          options.scale ? fmt::format("scale {}", *options.scale) : "the usual scale"));
  add("nearest", fmt::format("{}; {} of {} differ", text_of(*result.nearest), result.mismatches,
                             counted(outputs, "output")));
  add("error", fmt::format("{:.2g} of exact attention (RMS), where the nearest has {:.2g}",
                           result.error, result.nearest_error));
  if (const auto row = result.worst_row) {
    add("fault",
        fmt::format("the worst row is query {} of head {} in batch {}{}{}", *row % problem.queries,
                    *row / problem.queries % problem.heads, *row / problem.queries / problem.heads,
                    result.cause.empty() ? "" : ": ", result.cause));
  }
  return lines;
}

}  // namespace

std::string describe(const KeyWindow& window) {
  if (window == KeyWindow{}) return "no mask";
  if (window == KeyWindow{-1, 0}) return "causal";
  return fmt::format("window {},{}", window.left, window.right);
}

Json to_json(const PlannedAttention& planned) {
  const AttentionPlan& plan = planned.plan;
  const AttentionProblem& problem = plan.problem();
  return {{"batch", problem.batch},
          {"heads", problem.heads},
          {"kv_heads", problem.kv_heads},
          {"queries", problem.queries},
          {"keys", problem.keys},
          {"head_size", problem.size},
          {"format", name(problem.format)},
          {"out_dtype", name(problem.out_format())},
          {"kernel", name(plan.kernel())},
          {"preset", planned.preset},
          {"unit", to_json(plan.unit())},
          {"scale", json_number(plan.scale())},
          {"window", {plan.window().left, plan.window().right}},
          {"key_block", plan.key_block()},
          {"splits", plan.splits()},
          {"splits_source", name(planned.splits_source)},
          {"sms", planned.sms ? Json(*planned.sms) : Json()},
          {"maturity", name(planned.maturity)},
          {"evidence", planned.evidence},
          {"notes", planned.notes},
          {"warnings", to_json_list(planned.warnings)}};
}

Json to_json(const AttentionExplanation& explanation) {
  Json json = to_json(explanation.planned);
  json["backend"] = explanation.backend;
  Json& contexts = json["contexts"] = Json::array();
  for (const ContextRange& each : explanation.contexts) {
    contexts.push_back({{"from", each.from},
                        {"to", each.to},
                        {"decoding", each.decoding},
                        {"prefill", each.prefill},
                        {"decoding_key_block", each.decoding_key_block},
                        {"prefill_key_block", each.prefill_key_block},
                        {"differ", each.differ}});
  }
  return json;
}

Json to_json(const AttentionErrors& errors) {
  return {{"rows", errors.rows},
          {"quantizing", json_number(errors.quantizing)},
          {"scoring", json_number(errors.scoring)},
          {"softmax", json_number(errors.softmax)},
          {"rounding", json_number(errors.rounding)},
          {"accumulating", json_number(errors.accumulating)},
          {"casting", json_number(errors.casting)},
          {"total", json_number(errors.total)}};
}

Json to_json(const AttentionTrace& trace) {
  Json blocks = Json::array();
  for (const BlockTrace& block : trace.blocks) {
    blocks.push_back({{"split", block.split},
                      {"first_key", block.first_key},
                      {"keys", block.keys},
                      {"maximum", json_number(block.maximum)},
                      {"rescale", json_number(block.rescale)},
                      {"sum", json_number(block.sum)},
                      {"accumulator", json_number(block.accumulator)},
                      {"exact", json_number(block.exact)},
                      {"error", json_number(block.error)}});
  }
  return {{"blocks", std::move(blocks)},
          {"lse", json_number(trace.lse)},
          {"value", json_number(trace.value)},
          {"exact", json_number(trace.exact)}};
}

Json to_json(const AttentionSearchRecord& record) {
  const AttentionIdentification& result = record.result;
  Json matches = Json::array();
  for (const AttentionConfiguration& each : result.matches)
    matches.push_back(configuration_json(each));
  return {{"verdict", name(result.verdict)},
          {"configurations", result.configurations},
          {"matches", std::move(matches)},
          {"nearest", result.nearest ? configuration_json(*result.nearest) : Json()},
          {"mismatches", result.mismatches},
          {"error", json_number(result.error)},
          {"nearest_error", json_number(result.nearest_error)},
          {"worst_row", result.worst_row ? Json(*result.worst_row) : Json()},
          {"cause", result.cause},
          {"rounded", record.rounded},
          {"report", report_of(record)}};
}

}  // namespace mmaemu::detail
