#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/product_files.h"
#include "cli/trace_report.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

using detail::DotRecord;

detail::StoredOperand read_rows(detail::Side side, const DotArguments& arguments) {
  detail::StoredOperand operand = read_operand(side, arguments, arguments);
  if (operand.scale || operand.line_scales)
    say("note", operand.elements.label +
                    ": a dot product has no epilogue, so it applies only block scales");
  return operand;
}

detail::DotRequest dot_request(const DotArguments& arguments) {
  const DotOptions options{
      .preset = arguments.preset,
      .accumulator = stated_format(arguments.accumulator).value_or(Format::fp32),
      .profile = arguments.profile,
      .gpu = arguments.gpu,
      .recipe = stated_recipe(arguments.recipe)};
  return {with_environment(options), arguments.round, arguments.trace, arguments.row,
          stated_rounding(arguments.tf32_rounding)};
}

void print_words(const DotRecord& record, const Text& output) {
  const DotResult& result = record.result;
  const Matrix& d = result.d;
  print_field("A", describe(record.a));
  print_field("B", describe(record.b));
  if (record.c) print_field("C", describe(*record.c));
  print_notes(result.notes);
  print_field("plan", fmt::format("{} ({}): {}", result.preset, name(result.maturity),
                                  describe(result.unit)));
  print_field("output", fmt::format("[{}] {}{}", d.columns, name(d.format),
                                    output ? ", written to " + *output : ""));
  print_field("sha256", sha256(d));
  for (const auto& [row, steps] : record.traces) {
    print("");
    print(fmt::format("row {} (zero terms are left out; bits after | are lost)", row));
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

ExitCode dot_command(const DotArguments& arguments) {
  const detail::DotRequest request = dot_request(arguments);
  const detail::StoredOperand a = read_rows(detail::Side::a, arguments);
  const detail::StoredOperand b = read_rows(detail::Side::b, arguments);
  const auto c = read_optional(arguments.c, arguments.text);
  detail::check_fits_in_memory("the output", 4 * static_cast<double>(a.elements.rows()));
  Outputs outputs;
  OutputFile* file = outputs.open(arguments.output);
  const DotRecord record = run_dot(a, b, c, request);
  const Matrix& d = record.result.d;
  // As text, D is a column: one line for each row of A.
  if (file) file->write({{.matrix = d.transposed(), .shape = {d.columns}}});
  outputs.commit();

  say_warnings(record.result.warnings);
  if (arguments.json) {
    print_json(dot_json(record, arguments.output));
  } else {
    print_words(record, arguments.output);
  }
  return fine;
}

}  // namespace mmaemu::cli
