// identify, and distinguish, which makes the input that lets it decide between two presets.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/input_files.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/progress_bar.h"
#include "identify/words.h"
#include "mmaemu/scaled_mm.h"
#include "plan/torch_rules.h"
#include "threads/products.h"

namespace mmaemu::cli {
namespace {

std::string flags_of(const Configuration& each, bool b_transposed, bool has_bias) {
  std::string flags = "--preset " + each.preset;
  if (each.fast) flags += " --fast";
  if (each.restart) flags += fmt::format(" --restart {}", *each.restart);
  if (each.split.count > 1) flags += " --splitk " + to_string(each.split);
  if (each.recipe != Recipe::tensorwise) flags += fmt::format(" --recipe {}", name(each.recipe));
  if (each.scale_order) flags += fmt::format(" --scale-order {}", name(*each.scale_order));
  if (has_bias && each.bias_order != detail::usual_bias_order(parse_preset(each.preset).is_amd()))
    flags += fmt::format(" --bias-order {}", name(each.bias_order));
  if (each.out_dtype != Format::fp32) flags += fmt::format(" --out-dtype {}", name(each.out_dtype));
  if (each.tf32_rounding) flags += fmt::format(" --tf32-rounding {}", name(*each.tf32_rounding));
  return each.b_transposed != b_transposed ? flags + " --transpose-b" : flags;
}

detail::IdentifyRecord search_files(const IdentifyArguments& arguments) {
  detail::Request request = read_options(arguments);
  read_operands(request, arguments);
  const Tensor out = read_input(arguments.out, arguments.text);
  ProgressBar bar;
  return identify_here(request, out,
                       {.run = run_options({"auto", request.threads, bar.as_progress()})}, flag_of);
}

}  // namespace

ExitCode identify_command(const IdentifyArguments& arguments) {
  const detail::IdentifyRecord record = search_files(arguments);
  check_inputs_are_unchanged();
  const Identification& result = record.result;
  say_warnings(result.warnings);
  if (arguments.json) {
    Json json = detail::to_json(record);
    json["validation"] = "ok";
    print_json(json);
  } else {
    print_field("A", describe(record.product.a));
    print_field("B", describe(record.product.b) +
                         (record.product.shape.b_transposed ? ", as [N, K]" : ", as [K, N]"));
    print_field("output", describe(record.out));
    for (const auto& [label, text] : detail::report_lines(result)) print_field(label, text);
    print_field("gemm", flags_of(result.nearest ? *result.nearest : result.matches[0],
                                 record.product.shape.b_transposed,
                                 record.product.options.extras.bias.has_value()));
  }
  return exit_code_of(result.verdict);
}

ExitCode distinguish_command(const DistinguishArguments& arguments) {
  const Witness witness =
      distinguish(arguments.first, arguments.second, stated_format(arguments.format));
  const Format format = witness.a.format;
  const std::int64_t outputs = witness.a.rows * witness.b.rows;
  Outputs files;
  OutputFile* file = files.open(witness.differing > 0 ? arguments.output : std::nullopt,
                                {"a", "b", "first", "second"});
  if (file) {
    std::vector<NamedMatrix> tensors;
    for (const Matrix& matrix :
         {witness.a, witness.b, witness.first_output, witness.second_output}) {
      tensors.push_back({.matrix = matrix, .shape = {matrix.rows, matrix.columns}});
    }
    file->write(tensors);
  }
  files.commit();

  if (arguments.json) {
    print_json({{"M", witness.a.rows},
                {"N", witness.b.rows},
                {"K", witness.a.columns},
                {"format", name(format)},
                {"differing", witness.differing},
                {"first_sha256", sha256(witness.first_output)},
                {"second_sha256", sha256(witness.second_output)},
                {"output", file ? Json(arguments.output.value_or("")) : Json()},
                {"validation", "ok"}});
  } else {
    print_field("product",
                fmt::format("a [{}, {}] x b [{}, {}] transposed, {} to fp32, fast", witness.a.rows,
                            witness.a.columns, witness.b.rows, witness.b.columns, name(format)));
    print_field("differ", fmt::format("{} of {}", witness.differing, counted(outputs, "output")));
    print_field("first", fmt::format("{}  {}", sha256(witness.first_output), arguments.first));
    print_field("second", fmt::format("{}  {}", sha256(witness.second_output), arguments.second));
    if (file)
      print_field("output", arguments.output.value_or("") +
                                ": run a and b on the GPU, and give its output to identify");
  }
  return witness.differing > 0 ? fine : refused;
}

}  // namespace mmaemu::cli
