#include <fmt/format.h>

#include <array>
#include <chrono>

#include "cli/commands.h"
#include "cli/gemm_report.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/product_files.h"
#include "cli/progress_bar.h"
#include "io/machine.h"
#include "mmaemu/generate.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

using detail::PreparedProduct;
using detail::ProductRequest;

Shape parse_random(const GemmArguments& arguments) {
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
  return {sizes[0], sizes[1], sizes[2]};
}

ProductRequest seeded_product(const GemmArguments& arguments, const GemmOptions& options) {
  ProductRequest request = read_companions(arguments, options);
  const Problem problem = problem_of(parse_random(arguments), arguments, options);
  const auto [m, n, k, a_format, b_format] = problem;
  const std::uint64_t seed = detail::parse_seed(arguments.seed.value_or("0"), flag_of);
  request.transpose_b = true;
  request.prune = request.prune || options.sparse_a;
  const bool has_scales =
      arguments.scale_a || arguments.scale_b || arguments.block_scale_a || arguments.block_scale_b;
  if (options.recipe.value_or(Recipe::tensorwise) != Recipe::tensorwise && !has_scales)
    request.conversion = Conversion::quantize;

  // Where it is to be rounded or quantised, an operand starts as fp32 values.
  const bool converts = request.conversion != Conversion::exact;
  const auto output = static_cast<double>(
      output_bytes(plan_gemm(problem, with_plan_files(options, arguments)).plan));
  const int value_bytes = converts ? info(Format::fp32).bytes : 0;
  const double operands = static_cast<double>(m * k) * (info(a_format).bytes + value_bytes) +
                          static_cast<double>(n * k) * (info(b_format).bytes + value_bytes);
  detail::check_fits_in_memory("the operands and the output", operands + output);
  const auto generate = [&](detail::StoredOperand& operand, std::int64_t rows, Format format,
                            std::uint32_t stream) {
    operand.elements = detail::tensor_of(
        random_matrix(rows, problem.k, converts ? Format::fp32 : format, seed, stream));
    operand.elements.label = fmt::format("seed {}", seed);
    operand.format = format;
  };
  generate(request.a, m, a_format, 0);
  generate(request.b, n, b_format, 1);
  return request;
}

ProductRequest stored_product(const GemmArguments& arguments, const GemmOptions& options) {
  if (!arguments.b) throw InvalidArgumentError("gemm takes two files, A and B, or none");
  if (arguments.random || arguments.seed) {
    throw InvalidArgumentError("--random and --seed are for the built-in problem, without files");
  }
  ProductRequest request = read_product(arguments, options);
  const Shape sizes = detail::product_shape(request, flag_of).sizes;
  const int out_bytes = info(options.accumulate ? Format::fp32 : options.out_dtype).bytes;
  detail::check_fits_in_memory(fmt::format("the [{}, {}] product of {} and {}", sizes.m, sizes.n,
                                           request.a.elements.label, request.b.elements.label),
                               static_cast<double>(sizes.m * sizes.n) * out_bytes);
  return request;
}

void note_unused_scales(const GemmArguments& arguments, const GemmOptions& options) {
  if (options.accumulate && (arguments.scale_a || arguments.scale_b || arguments.scale_result)) {
    say("note", "--accumulate applies no scale");
  } else if (arguments.scale_result && info(options.out_dtype).bytes != 1) {
    say("note", "--scale-result applies to FP8 output only");
  }
  if (options.accumulate && arguments.bias) say("note", "--accumulate adds no bias");
}

/// As torch._scaled_mm takes them: a [M, K], and b [N, K] to be transposed. The others are named as
/// their flags are.
std::vector<NamedMatrix> operands_to_save(const PreparedProduct& product) {
  const GemmOptions& options = product.options;
  const Extras& extras = options.extras;
  std::vector<NamedMatrix> tensors;
  const auto add = [&](const char* name, const std::optional<Matrix>& matrix, bool is_raw = false) {
    if (matrix) tensors.push_back({name, *matrix, {matrix->rows, matrix->columns}, is_raw});
  };
  const auto add_scale = [&](const char* name, const float& scale) {
    tensors.push_back({name, Matrix::row_major(&scale, Format::fp32, 1, 1)});
  };
  const auto as_column = [](const Matrix& vector) {
    return vector.columns == 1 ? vector : vector.transposed();
  };
  add("a", product.a.operand.codes);
  add("b", product.b.operand.codes.transposed(), extras.b_tables.has_value());
  extras.row_scales ? add("scale_a", as_column(*extras.row_scales))
                    : add_scale("scale_a", options.scale_a);
  extras.column_scales ? add("scale_b", as_column(*extras.column_scales).transposed())
                       : add_scale("scale_b", options.scale_b);
  add_scale("scale_result", options.scale_result);
  if (extras.bias) tensors.push_back({"bias", as_column(*extras.bias), {product.shape.sizes.n}});
  add("block_scale_a", extras.block_scales_a);
  add("block_scale_b", extras.block_scales_b);
  add("c", extras.c);
  add("a_positions", extras.a_positions, true);
  add("b_tables", extras.b_tables);
  return tensors;
}

std::pair<GemmResult, double> run_timed(const PreparedProduct& product,
                                        const GemmArguments& arguments) {
  ProgressBar bar;
  const Execution execution{arguments.backend, arguments.threads, [&](double fraction) {
                              bar.update(fraction);
                              return true;
                            }};
  const auto start = std::chrono::steady_clock::now();
  GemmResult result =
      scaled_mm(product.a.operand.codes, product.b.operand.codes, product.options, execution);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {std::move(result), elapsed.count()};
}

}  // namespace

ExitCode gemm_command(const GemmArguments& arguments) {
  const GemmOptions stated = parse_options(arguments);
  Outputs outputs;
  OutputFile* output_file = outputs.open(arguments.output);
  note_unused_scales(arguments, stated);
  const PreparedProduct product = detail::prepare_product(
      arguments.a ? stored_product(arguments, stated) : seeded_product(arguments, stated), flag_of);
  const GemmOptions& options = product.options;

  const std::vector<NamedMatrix> operands = operands_to_save(product);
  OutputFile* operands_file = outputs.open(arguments.save_operands, names_of(operands));
  if (operands_file)
    protect_inputs(operands_file->path(), {arguments.a, arguments.b}, "--save-operands");

  // This also unpacks the table and readies the kernel, which would count against the speed.
  const Explanation explanation =
      explain_scaled_mm(product.problem(), options, {arguments.backend, arguments.threads});
  if (explanation.refusal) std::rethrow_exception(explanation.refusal);
  const auto [result, seconds] = run_timed(product, arguments);
  const ErrorReport error =
      error_report(product.a.operand, product.b.operand, options, result.output, result.call.plan);
  if (output_file) output_file->write({{.matrix = result.output, .shape = product.shape.output}});
  if (operands_file) operands_file->write(operands);
  outputs.commit();

  report_gemm({product.a, product.b, product.shape.b_transposed, options, explanation, result,
               product.shape.output, arguments.output, seconds, error},
              arguments.json);
  return fine;
}

}  // namespace mmaemu::cli
