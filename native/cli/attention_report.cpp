#include "cli/attention_report.h"

#include <fmt/format.h>

#include "attention/keys.h"
#include "cli/inputs.h"
#include "report/attention_json.h"

namespace mmaemu::cli {
namespace {

void print_result(Json json) {
  json["validation"] = "ok";
  print_json(json);
}

/// Those of the keys that the mask leaves.
double multiply_adds_of(const AttentionPlan& plan) {
  const AttentionProblem& problem = plan.problem();
  std::int64_t pairs = 0;
  for (std::int64_t query = 0; query < problem.queries && problem.batch > 0; ++query)
    pairs += detail::visible_keys(plan, query).size();
  return static_cast<double>(pairs) *
         static_cast<double>(2 * problem.batch * problem.heads * problem.size);
}

void print_attention_plan(const PlannedAttention& planned) {
  const AttentionPlan& plan = planned.plan;
  print_notes(planned.notes);
  print_field("plan", fmt::format("{} ({}): scale {}, {}, blocks of {} keys", name(plan.kernel()),
                                  name(planned.maturity), plan.scale(),
                                  detail::describe(plan.window()), plan.key_block()));
  print_field("unit", fmt::format("{}: {}", planned.preset, describe(plan.unit())));
  const std::array<std::string, 3> origins{
      "as given", fmt::format("by the build's rule for {} SMs", planned.sms.value_or(0)),
      "assumed"};
  print_field("splits", fmt::format("S = {}, {}", plan.splits(),
                                    origins.at(static_cast<std::size_t>(planned.splits_source))));
  print_field("evidence", planned.evidence);
}

void print_problem(const AttentionProblem& problem) {
  print_field(
      "problem",
      fmt::format("{}{} of size {}{}, {} {} over {}, in {}",
                  problem.batch != 1 ? fmt::format("{} x ", problem.batch) : "",
                  counted(problem.heads, "head"), problem.size,
                  problem.group() > 1 ? fmt::format(" ({} of K and V)", problem.kv_heads) : "",
                  problem.queries, problem.queries == 1 ? "query" : "queries",
                  counted(problem.keys, "key"), name(problem.format)));
}

void print_contexts(const std::vector<ContextRange>& ranges) {
  if (ranges.empty()) return;
  // The longest contexts are nearest to the call's own.
  constexpr std::size_t at_each_end = 6;
  print_field("context", fmt::format("{:<18}{:<26}{}", "tokens", "decoding", "prefill"));
  const auto cuts = [](int splits, int block) {
    return fmt::format("S = {}, blocks of {}", splits, block);
  };
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const ContextRange& range = ranges[i];
    if (i < at_each_end || i + at_each_end >= ranges.size()) {
      print_field("",
                  fmt::format("{:<18}{:<26}{:<{}}{}", fmt::format("{}-{}", range.from, range.to),
                              cuts(range.decoding, range.decoding_key_block),
                              cuts(range.prefill, range.prefill_key_block), range.differ ? 26 : 0,
                              range.differ ? "differ" : ""));
    } else if (i == at_each_end) {
      print_field("",
                  fmt::format("... {} more, which --json has", ranges.size() - 2 * at_each_end));
    }
  }
}

void print_errors(const AttentionErrors& errors) {
  if (errors.rows == 0) return;
  print_field("error", fmt::format("{:.2g} of exact attention (RMS over {})", errors.total,
                                   counted(errors.rows, "row")));
  print_field("",
              fmt::format("quantising {:.2g}, scores {:.2g}, softmax {:.2g}, rounding its weights "
                          "{:.2g}, accumulating {:.2g}, final cast {:.2g}",
                          errors.quantizing, errors.scoring, errors.softmax, errors.rounding,
                          errors.accumulating, errors.casting));
}

}  // namespace

void report_attention(const AttentionRecord& record, bool json) {
  const auto& [output, lse, planned, run] = record.result;
  const std::vector<Input>& inputs = record.given.inputs;
  const double rate = multiply_adds_of(planned.plan) / record.seconds / 1e9;
  std::vector<Warning> warnings = planned.warnings;
  std::ranges::copy(run.warnings, std::back_inserter(warnings));
  say_warnings(warnings);
  if (json) {
    Json all = detail::to_json(planned);
    all.update({{"q", detail::to_json(inputs[0])},
                {"k", detail::to_json(inputs[1])},
                {"v", detail::to_json(inputs[2])},
                {"shape", record.outline.shape},
                {"output", record.output ? Json(*record.output) : Json()},
                {"backend", run.backend},
                {"threads", run.workers},
                {"seconds", record.seconds},
                {"gmacs", json_number(rate)},
                {"sha256", sha256(output)},
                {"lse_sha256", sha256(lse)},
                {"error", detail::to_json(record.errors)},
                {"warnings", detail::to_json_list(warnings)}});
    if (is_small(output)) all["values"] = json_values(output);
    return print_result(std::move(all));
  }
  print_problem(planned.plan.problem());
  for (std::size_t i = 0; i < inputs.size(); ++i) print_field({&"QKV"[i], 1}, describe(inputs[i]));
  print_attention_plan(planned);
  print_field("output",
              fmt::format("{} {}{}", detail::shape_text(record.outline.shape), name(output.format),
                          record.output ? ", written to " + *record.output : ""));
  print_field("speed",
              fmt::format("{:.2f} GMAC/s: {:.1f} ms on {}, {}", rate, 1000 * record.seconds,
                          run.backend, counted(run.workers, "thread")));
  print_errors(record.errors);
  print_field("sha256", sha256(output));
  if (is_small(output)) print_values(output);
}

void report_explanation(const detail::AttentionOutline& outline, const std::string& backend,
                        bool json) {
  const detail::AttentionExplanation explanation(outline, backend);
  say_warnings(explanation.planned.warnings);
  if (json) return print_result(detail::to_json(explanation));
  print_problem(outline.problem);
  print_attention_plan(explanation.planned);
  print_field("backend", explanation.backend);
  print_contexts(explanation.contexts);
}

void report_identification(const detail::AttentionSearchRecord& record, bool json) {
  const AttentionIdentification& result = record.result;
  const Json found = detail::to_json(record);
  if (json) return print_result(found);
  print_problem(record.problem);
  for (const Json& line : found["report"])
    print_field(line["label"].get<std::string>(), line["text"].get<std::string>());
  if (result.matches.empty()) return;
  const AttentionConfiguration& first = result.matches[0];
  print_field("repeat",
              fmt::format("--kernel {} --preset {} --key-block {} --splits {}", name(first.kernel),
                          first.preset, first.key_block, first.splits));
}

}  // namespace mmaemu::cli
