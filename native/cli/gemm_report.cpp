#include "cli/gemm_report.h"

#include <fmt/format.h>

#include "cli/plan_report.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

double gigamacs_per_second(const GemmRecord& record) {
  const Matrix& output = record.run.output;
  return static_cast<double>(output.rows * output.columns) *
         static_cast<double>(record.plan.problem().k) / record.run.seconds / 1e9;
}

std::string describe_output(const GemmRecord& record) {
  const Epilogue& epilogue = record.plan.epilogue();
  std::string text =
      fmt::format("{} {}", detail::shape_text(record.product.shape.output), name(epilogue.format));
  if (record.product.options.accumulate) text += ", the raw accumulator";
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
  const auto& [output, run, seconds] = record.run;
  const Problem& problem = record.plan.problem();
  print_field("product", fmt::format("A x B{}, M = {}, N = {}, K = {}",
                                     record.product.shape.b_transposed ? " transposed" : "",
                                     problem.m, problem.n, problem.k));
  if (record.batch_size) {
    print_field("batch",
                fmt::format("{} with {} in all; A, B and the error are those of the tallest",
                            counted(*record.batch_size, "product"), counted(output.rows, "row")));
  }
  print_field("A", describe(record.product.a));
  print_field("B", describe(record.product.b));
  print_plan(record.explanation, record.product.options);
  print_field("output", describe_output(record));
  print_field("speed",
              fmt::format("{:.2f} GMAC/s: {:.1f} ms on {}, {}", gigamacs_per_second(record),
                          1000 * seconds, run.backend, counted(run.workers, "thread")));
  print_error(record.error);
  print_field("sha256", sha256(output));
  if (is_small(output)) print_values(output);
}

/// With the run's own on its backend, since a GPU can fail after it was chosen.
std::vector<Warning> warnings_of(const GemmRecord& record) {
  std::vector<Warning> warnings = record.explanation.warnings;
  std::erase_if(warnings,
                [](const Warning& each) { return each.kind == WarningKind::backend_fallback; });
  std::ranges::copy(record.run.report.warnings, std::back_inserter(warnings));
  return warnings;
}

Json to_json(const GemmRecord& record) {
  const auto& [output, run, seconds] = record.run;
  Json json = detail::plan_json(record.plan.problem(), record.product.options, record.explanation);
  json.update({{"a", detail::to_json(record.product.a)},
               {"b", detail::to_json(record.product.b)},
               {"transpose_b", record.product.shape.b_transposed},
               {"shape", record.product.shape.output},
               {"batch", record.batch_size ? Json(*record.batch_size) : Json()},
               {"output", record.output ? Json(*record.output) : Json()},
               {"backend", run.backend},
               {"threads", run.workers},
               {"seconds", seconds},
               {"gmacs", json_number(gigamacs_per_second(record))},
               {"sha256", sha256(output)},
               {"error", detail::to_json(record.error)},
               {"warnings", detail::to_json_list(warnings_of(record))},
               {"validation", "ok"}});
  if (is_small(output)) json["values"] = json_values(output);
  return json;
}

}  // namespace

void report_gemm(const GemmRecord& record, bool json) {
  say_warnings(warnings_of(record));
  if (json) {
    print_json(to_json(record));
  } else {
    print_words(record);
  }
}

}  // namespace mmaemu::cli
