#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/product_files.h"
#include "cli/trace_report.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

using detail::DotRecord;

/// An operand, and its block scales.
std::pair<Tensor, std::optional<Tensor>> read_rows(const Text& location, const Text& scales,
                                                   bool adopt) {
  if (scales) return {read_input(location.value_or("")), read_input(*scales)};
  const detail::StoredOperand stored = read_stored(location.value_or(""), adopt);
  if (stored.positions || stored.tables)
    throw InvalidArgumentError(stored.elements.label + " is compressed, which only gemm takes");
  if (stored.scale || stored.line_scales)
    say("note",
        stored.elements.label + ": a dot product has no epilogue, so it applies only block scales");
  return {stored.elements, stored.block_scales};
}

DotRecord compute(const DotArguments& arguments) {
  const DotOptions options =
      with_environment(DotOptions{arguments.preset,
                                  stated_format(arguments.accumulator).value_or(Format::fp32),
                                  arguments.profile,
                                  arguments.gpu,
                                  {},
                                  {},
                                  {},
                                  stated_recipe(arguments.recipe)});
  const auto [a, scales_a] =
      read_rows(arguments.a, arguments.block_scale_a, arguments.recipe.has_value());
  const auto [b, scales_b] =
      read_rows(arguments.b, arguments.block_scale_b, arguments.recipe.has_value());
  const auto c = read_optional(arguments.c);
  detail::check_fits_in_memory("the output", 4 * static_cast<double>(a.rows()));
  return detail::run_dot(
      a, b, c,
      {options, stated_format(arguments.a_format), stated_format(arguments.b_format),
       arguments.round, arguments.trace, arguments.row, scales_a, scales_b});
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
  Outputs outputs;
  OutputFile* file = outputs.open(arguments.output);
  const DotRecord record = compute(arguments);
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
