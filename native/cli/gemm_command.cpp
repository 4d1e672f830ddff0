#include <fmt/format.h>

#include <array>
#include <chrono>
#include <filesystem>

#include "cli/commands.h"
#include "cli/gemm_report.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/progress_bar.h"
#include "io/location.h"
#include "io/machine.h"
#include "mmaemu/generate.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

struct Operands {
  Input a;
  Input b;
  bool b_transposed;
  std::vector<std::int64_t> output_shape;
};

Problem parse_random(const GemmArguments& arguments) {
  const std::string text = arguments.random.value_or("512,1024,1920");
  const auto parts = detail::split(text, text.find('x') != std::string::npos ? 'x' : ',');
  std::array<std::int64_t, 3> sizes{};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto size = parts.size() == sizes.size() ? detail::parse_integer(parts[i]) : std::nullopt;
    if (!size) {
      throw InvalidArgumentError(
          fmt::format("--random takes M,N,K, each below 2^31, not {}", detail::quote(text)));
    }
    sizes[i] = *size;
  }
  return problem_of({sizes[0], sizes[1], sizes[2]}, arguments);
}

/// Where it is to be rounded or quantised, an operand starts as fp32 values.
Input generate_operand(std::int64_t rows, std::int64_t k, Format format, Conversion conversion,
                       std::uint64_t seed, std::uint32_t stream) {
  const std::string label = fmt::format("seed {}", seed);
  if (conversion == Conversion::exact) return {label, random_matrix(rows, k, format, seed, stream)};
  const Matrix values = random_matrix(rows, k, Format::fp32, seed, stream);
  return {{ElementType::fp32, {rows, k}, false, values.data, values.owner, label},
          {format, conversion}};
}

Operands generate_operands(const GemmArguments& arguments, Conversion conversion,
                           const GemmOptions& options) {
  const Problem problem = parse_random(arguments);
  const auto [m, n, k, a_format, b_format] = problem;
  const std::uint64_t seed = detail::parse_seed(arguments.seed.value_or("0"), flag_of);
  const auto output = static_cast<double>(output_bytes(plan_gemm(problem, options).plan));
  const int value_bytes = conversion == Conversion::exact ? 0 : info(Format::fp32).bytes;
  const double operands = static_cast<double>(m * k) * (info(a_format).bytes + value_bytes) +
                          static_cast<double>(n * k) * (info(b_format).bytes + value_bytes);
  detail::check_fits_in_memory("the operands and the output", operands + output);
  return {generate_operand(m, k, a_format, conversion, seed, 0),
          generate_operand(n, k, b_format, conversion, seed, 1),
          true,
          {m, n}};
}

Operands read_operands(const GemmArguments& arguments, const std::string& a_location,
                       Conversion conversion, const GemmOptions& options) {
  if (!arguments.b) throw InvalidArgumentError("gemm takes two files, A and B, or none");
  if (arguments.random || arguments.seed) {
    throw InvalidArgumentError("--random and --seed are for the built-in problem, without files");
  }
  const Tensor a = read_input(a_location);
  const Tensor b = read_input(*arguments.b);
  const auto [sizes, b_transposed, shape] =
      detail::gemm_shape(a, b, arguments.transpose_b, options, flag_of);
  const int out_bytes = info(options.accumulate ? Format::fp32 : options.out_dtype).bytes;
  detail::check_fits_in_memory(
      fmt::format("the [{}, {}] product of {} and {}", sizes.m, sizes.n, a.label, b.label),
      static_cast<double>(sizes.m * sizes.n) * out_bytes);

  return {{a, {stated_format(arguments.a_format), conversion, "a_format"}},
          {b, {stated_format(arguments.b_format), conversion, "b_format"}},
          b_transposed,
          shape};
}

/// Saving would replace the user's values with codes, and could transpose B.
void protect_inputs(const OutputFile& file, const GemmArguments& arguments) {
  for (const Text& input : {arguments.a, arguments.b}) {
    std::error_code either_is_missing;
    if (input && std::filesystem::equivalent(detail::parse_location(*input).path, file.path(),
                                             either_is_missing)) {
      throw InvalidArgumentError(
          fmt::format("--save-operands would overwrite the input {}", *input));
    }
  }
}

void note_unused_scales(const GemmArguments& arguments, const GemmOptions& options) {
  if (options.accumulate && (arguments.scale_a || arguments.scale_b || arguments.scale_result)) {
    say("note", "--accumulate applies no scale");
  } else if (arguments.scale_result && info(options.out_dtype).bytes != 1) {
    say("note", "--scale-result applies to FP8 output only");
  }
}

/// As torch._scaled_mm takes them: a [M, K], and b [N, K] to be transposed.
void save_operands(OutputFile& file, const Matrix& a, const Matrix& b, const GemmOptions& options) {
  std::vector<NamedMatrix> tensors{{.matrix = a, .shape = {a.rows, a.columns}},
                                   {.matrix = b.transposed(), .shape = {b.columns, b.rows}}};
  for (const float* scale : {&options.scale_a, &options.scale_b, &options.scale_result}) {
    tensors.push_back({.matrix = Matrix::row_major(scale, Format::fp32, 1, 1)});
  }
  file.write(tensors);
}

std::pair<GemmResult, double> run_timed(const Matrix& a, const Matrix& b,
                                        const GemmOptions& options,
                                        const GemmArguments& arguments) {
  ProgressBar bar;
  const Execution execution{arguments.backend, arguments.threads, [&](double fraction) {
                              bar.update(fraction);
                              return true;
                            }};
  const auto start = std::chrono::steady_clock::now();
  GemmResult result = scaled_mm(a, b, options, execution);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {std::move(result), elapsed.count()};
}

}  // namespace

ExitCode gemm_command(const GemmArguments& arguments) {
  const Conversion conversion =
      detail::choose_conversion(arguments.round, arguments.quantize, flag_of);
  GemmOptions options = parse_options(arguments);
  Outputs outputs;
  OutputFile* output_file = outputs.open(arguments.output);
  OutputFile* operands_file =
      outputs.open(arguments.save_operands, {"a", "b", "scale_a", "scale_b", "scale_result"});
  if (operands_file) protect_inputs(*operands_file, arguments);
  note_unused_scales(arguments, options);

  const Operands operands = arguments.a
                                ? read_operands(arguments, *arguments.a, conversion, options)
                                : generate_operands(arguments, conversion, options);
  adopt_scale(operands.a, "scale_a", arguments.scale_a.has_value(), options.scale_a, flag_of);
  adopt_scale(operands.b, "scale_b", arguments.scale_b.has_value(), options.scale_b, flag_of);
  const Operand& a = operands.a.operand;
  const Operand b = operands.b_transposed ? operands.b.operand.transposed() : operands.b.operand;

  // This also unpacks the table and readies the kernel, which would count against the speed.
  const Explanation explanation = explain_scaled_mm(
      {a.codes.rows, b.codes.columns, a.codes.columns, a.codes.format, b.codes.format}, options,
      {arguments.backend, arguments.threads});
  if (explanation.refusal) std::rethrow_exception(explanation.refusal);
  const auto [result, seconds] = run_timed(a.codes, b.codes, options, arguments);
  const ErrorReport error = error_report(a, b, options, result.output, result.call.plan);
  if (output_file) output_file->write({{.matrix = result.output, .shape = operands.output_shape}});
  if (operands_file) save_operands(*operands_file, a.codes, b.codes, options);
  outputs.commit();

  report_gemm({operands.a, operands.b, operands.b_transposed, options, explanation, result,
               operands.output_shape, arguments.output, seconds, error},
              arguments.json);
  return fine;
}

}  // namespace mmaemu::cli
