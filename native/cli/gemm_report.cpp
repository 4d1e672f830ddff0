#include "cli/gemm_report.h"

#include <fmt/format.h>

#include "cli/plan_report.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

double gigamacs_per_second(const GemmRecord& record) {
  const Problem& problem = record.result.call.plan.problem();
  return static_cast<double>(problem.m * problem.n) * static_cast<double>(problem.k) /
         record.seconds / 1e9;
}

std::string describe_output(const GemmRecord& record) {
  const Epilogue& epilogue = record.result.call.plan.epilogue();
  std::string text = fmt::format("{} {}", detail::shape_text(record.shape), name(epilogue.format));
  if (record.options.accumulate) text += ", the raw accumulator";
  if (epilogue.alpha != 1) text += fmt::format(", scaled by {}", epilogue.alpha);
  if (epilogue.result_scale != 1) text += fmt::format(", result scale {}", epilogue.result_scale);
  if (record.output) text += ", written to " + *record.output;
  return text;
}

void print_error(const ErrorReport& error) {
  if (error.samples > 0) {
    print_field("error", fmt::format("{:.2g} of the exact product (RMS over {})", error.total,
                                     counted(error.samples, "output")));
    print_field("", fmt::format("quantising {:.2g}, accumulating {:.2g}, final cast {:.2g}",
                                error.quantizing, error.accumulating, error.casting));
  }
  if (error.non_finite > 0) {
    print_field(error.samples > 0 ? "" : "error",
                fmt::format("not measured on {} with NaN or Inf",
                            counted(error.non_finite, "sampled output")));
  }
}

void print_words(const GemmRecord& record) {
  const auto& [output, call, run] = record.result;
  const Problem& problem = call.plan.problem();
  print_field("product", fmt::format("A x B{}, M = {}, N = {}, K = {}",
                                     record.b_transposed ? " transposed" : "", problem.m, problem.n,
                                     problem.k));
  print_field("A", describe(record.a));
  print_field("B", describe(record.b));
  print_plan(record.explanation, record.options.fast);
  print_field("output", describe_output(record));
  print_field("speed",
              fmt::format("{:.2f} GMAC/s: {:.1f} ms on {}, {}", gigamacs_per_second(record),
                          1000 * record.seconds, run.backend, counted(run.workers, "thread")));
  print_error(record.error);
  print_field("sha256", sha256(output));
  if (is_small(output)) print_values(output);
}

/// The run's own, since a GPU can fail after it was chosen.
std::vector<Warning> warnings_of(const GemmResult& result) {
  std::vector<Warning> warnings = result.call.warnings;
  warnings.insert(warnings.end(), result.run.warnings.begin(), result.run.warnings.end());
  return warnings;
}

Json to_json(const GemmRecord& record) {
  const auto& [output, call, run] = record.result;
  Json json = detail::plan_json(call.plan.problem(), record.options, record.explanation);
  json.update({{"a", detail::to_json(record.a)},
               {"b", detail::to_json(record.b)},
               {"transpose_b", record.b_transposed},
               {"shape", record.shape},
               {"output", record.output ? Json(*record.output) : Json()},
               {"backend", run.backend},
               {"threads", run.workers},
               {"seconds", record.seconds},
               {"gmacs", json_number(gigamacs_per_second(record))},
               {"sha256", sha256(output)},
               {"error", detail::to_json(record.error)},
               {"warnings", detail::to_json_list(warnings_of(record.result))},
               {"validation", "ok"}});
  if (is_small(output)) json["values"] = json_values(output);
  return json;
}

}  // namespace

void report_gemm(const GemmRecord& record, bool json) {
  say_warnings(warnings_of(record.result));
  if (json) {
    print_json(to_json(record));
  } else {
    print_words(record);
  }
}

}  // namespace mmaemu::cli
