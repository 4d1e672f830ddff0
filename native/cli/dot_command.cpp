#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "cli/trace_report.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

struct DotRecord {
  Input a;
  Input b;
  std::optional<Input> c;
  DotResult result;
  std::vector<std::pair<std::int64_t, std::vector<TraceStep>>> traces;
};

void check_shapes(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c) {
  if (a.rows() != b.rows() || a.columns() != b.columns()) {
    throw InvalidArgumentError(fmt::format("{} is {} and {} is {}; both must be [rows, K]", a.label,
                                           detail::shape_text(a.shape), b.label,
                                           detail::shape_text(b.shape)));
  }
  if (c && (c->rows() * c->columns() != a.rows() || (c->rows() != 1 && c->columns() != 1))) {
    throw InvalidArgumentError(fmt::format("{} is {}; it must hold one value for each of {}",
                                           c->label, detail::shape_text(c->shape),
                                           counted(a.rows(), "row")));
  }
  detail::check_fits_in_memory("the output", 4 * static_cast<double>(a.rows()));
}

/// The first row to trace, and how many.
std::pair<std::int64_t, std::int64_t> traced_rows(const DotArguments& arguments, const Matrix& a) {
  if (arguments.row) return {*arguments.row, 1};
  if (!arguments.trace) return {0, 0};
  if (a.rows > 1 && a.rows * std::max<std::int64_t>(a.columns, 1) > max_trace_length) {
    throw InvalidArgumentError(
        fmt::format("[{}, {}] is too much to trace; the limit is {} products", a.rows, a.columns,
                    max_trace_length),
        {{"row", "0", "to trace one row"}});
  }
  return {0, a.rows};
}

DotRecord compute(const DotArguments& arguments) {
  const DotOptions options = with_environment(
      DotOptions{arguments.preset, stated_format(arguments.accumulator).value_or(Format::fp32),
                 arguments.profile, arguments.gpu});
  const Tensor a = read_input(arguments.a.value_or(""));
  const Tensor b = read_input(arguments.b.value_or(""));
  const auto c = arguments.c ? std::optional(read_input(*arguments.c)) : std::nullopt;
  check_shapes(a, b, c);

  const Conversion conversion = arguments.round ? Conversion::round : Conversion::exact;
  DotRecord record{{a, {stated_format(arguments.a_format), conversion, "a_format"}},
                   {b, {stated_format(arguments.b_format), conversion, "b_format"}}};
  std::optional<Matrix> c_codes;
  if (c) {
    record.c = Input(*c, {options.accumulator, conversion, "accumulator"});
    c_codes = record.c->operand.codes;
  }
  const Matrix& a_codes = record.a.operand.codes;
  const Matrix& b_codes = record.b.operand.codes;
  const auto [first, count] = traced_rows(arguments, a_codes);
  for (std::int64_t row = first; row - first < count; ++row) {
    record.traces.emplace_back(row, trace_dot(a_codes, b_codes, c_codes, row, options));
  }
  record.result = dot(a_codes, b_codes, c_codes, options);
  return record;
}

void print_words(const DotRecord& record, const Text& output) {
  const DotResult& result = record.result;
  const Matrix& d = result.d;
  print_field("A", record.a.describe());
  print_field("B", record.b.describe());
  if (record.c) print_field("C", record.c->describe());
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

Json to_json(const DotRecord& record, const Text& output) {
  const DotResult& result = record.result;
  Json json{{"a", record.a.to_json()},
            {"b", record.b.to_json()},
            {"c", record.c ? record.c->to_json() : Json()},
            {"preset", result.preset},
            {"preset_maturity", name(result.maturity)},
            {"evidence", result.evidence},
            {"unit", detail::to_json(result.unit)},
            {"accumulator", name(result.d.format)},
            {"shape", {result.d.columns}},
            {"output", output ? Json(*output) : Json()},
            {"sha256", sha256(result.d)},
            {"notes", result.notes},
            {"warnings", detail::to_json_list(result.warnings)},
            {"validation", "ok"}};
  if (is_small(result.d.transposed())) json["values"] = json_values(result.d)[0];
  for (const auto& [row, steps] : record.traces) {
    json["trace"].push_back({{"row", row}, {"steps", cli::to_json(steps, result.d.format)}});
  }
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
    print_json(to_json(record, arguments.output));
  } else {
    print_words(record, arguments.output);
  }
  return fine;
}

}  // namespace mmaemu::cli
