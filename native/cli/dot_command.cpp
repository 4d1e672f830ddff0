#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/trace_report.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

using detail::DotRecord;

void print_words(const DotRecord& record, const Text& output, bool names_gpu) {
  const DotResult& result = record.result;
  const Matrix& d = result.d;
  print_field("A", describe(record.a));
  print_field("B", describe(record.b));
  if (record.c) print_field("C", describe(*record.c));
  print_notes(result.notes);
  if (names_gpu) print_field("evidence", result.evidence);
  print_field("plan", fmt::format("{} ({}): {}", result.preset, name(result.maturity),
                                  describe(result.unit)));
  print_field("output", fmt::format("[{}] {}{}", d.columns, name(d.format),
                                    output ? ", written to " + *output : ""));
  print_field("sha256", sha256(d));
  for (const auto& [row, steps] : record.traces) {
    print("");
    print(fmt::format("row {} (zero terms are left out{})", row,
                      result.unit.is_amd() ? "" : "; bits after | are lost"));
    print_trace(steps, result.unit, d.format);
  }
  if (!is_small(d.transposed())) return;
  print("");
  for (std::int64_t row = 0; row < d.columns; ++row) {
    print(fmt::format("  {}  {}", hex(d.code(0, row), d.format),
                      value_text(d.code(0, row), d.format)));
  }
}

Json dot_json(const DotRecord& record, const Text& output) {
  const Matrix& d = record.result.d;
  Json json = detail::to_json(record);
  json.update(
      {{"output", output ? Json(*output) : Json()}, {"sha256", sha256(d)}, {"validation", "ok"}});
  if (is_small(d.transposed())) json["values"] = json_values(d)[0];
  return json;
}

}  // namespace

ExitCode dot_command(const CallArguments& arguments) {
  detail::Request request = read_options(arguments);
  request.options = with_environment(request.options);
  read_operands(request, arguments);
  for (const detail::StoredOperand* operand : {&request.a, &request.b}) {
    if (operand->scale || operand->line_scales)
      say("note", operand->elements.label +
                      ": a dot product has no epilogue, so it applies only block scales");
  }
  detail::check_fits_in_memory("the output", 4 * static_cast<double>(request.a.elements.rows()));
  Outputs outputs;
  OutputFile* file = outputs.open(arguments.output);
  const DotRecord record = run_dot(request);
  const Matrix& d = record.result.d;
  // As text, D is a column: one line for each row of A.
  if (file) file->write({{.matrix = d.transposed(), .shape = {d.columns}}});
  outputs.commit();

  say_warnings(record.result.warnings);
  if (arguments.json) {
    print_json(dot_json(record, arguments.output));
  } else {
    print_words(record, arguments.output, !request.options.gpu.empty());
  }
  return fine;
}

}  // namespace mmaemu::cli
