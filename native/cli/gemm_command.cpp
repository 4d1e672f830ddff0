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

/// Its operands are outlines until generate() is called.
ProductRequest seeded_product(const GemmArguments& arguments, const GemmOptions& options) {
  ProductRequest request = read_product(arguments, options);
  const auto [m, n, k, a_format, b_format] =
      problem_of(parse_random(arguments), arguments, options);
  for (const auto& [what, size] : {std::pair{"M", m}, {"N", n}, {"K", k}})
    detail::check_dimension(what, size);
  request.transpose_b = true;
  request.prune = request.prune || options.sparse_a;
  const bool has_scales =
      arguments.scale_a || arguments.scale_b || arguments.block_scale_a || arguments.block_scale_b;
  if (options.recipe.value_or(Recipe::tensorwise) != Recipe::tensorwise && !has_scales)
    request.conversion = Conversion::quantize;

  // Where it is to be rounded or quantised, an operand starts as fp32 values.
  const bool converts = request.conversion != Conversion::exact;
  const std::string label =
      fmt::format("seed {}", detail::parse_seed(arguments.seed.value_or("0"), flag_of));
  for (const auto& [operand, rows, format] :
       {std::tuple{&request.a, m, a_format}, {&request.b, n, b_format}}) {
    operand->elements = {
        .type = element_type(converts ? Format::fp32 : format), .shape = {rows, k}, .label = label};
    operand->format = format;
  }
  return request;
}

void generate(ProductRequest& request, const GemmArguments& arguments, double output_bytes) {
  const bool converts = request.conversion != Conversion::exact;
  double bytes = output_bytes;
  for (const detail::StoredOperand* operand : {&request.a, &request.b}) {
    const int converted = converts ? info(operand->format.value_or(Format::fp32)).bytes : 0;
    bytes += static_cast<double>(operand->elements.size()) *
             (element_bytes(operand->elements.type) + converted);
  }
  detail::check_fits_in_memory("the operands and the output", bytes);
  const std::uint64_t seed = detail::parse_seed(arguments.seed.value_or("0"), flag_of);
  std::uint32_t stream = 0;
  for (detail::StoredOperand* operand : {&request.a, &request.b}) {
    Tensor& elements = operand->elements;
    const Matrix seeded = random_matrix(
        elements.rows(), elements.columns(),
        converts ? Format::fp32 : operand->format.value_or(Format::fp32), seed, stream++);
    elements.data = seeded.data;
    elements.owner = seeded.owner;
  }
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
  note_unused_scales(arguments, stated);
  ProductRequest request =
      arguments.a ? stored_product(arguments, stated) : seeded_product(arguments, stated);

  // Every refusal comes before the operands are made or converted.
  PreparedProduct product = detail::outline_product(request, flag_of);
  Outputs outputs;
  OutputFile* output_file = outputs.open(arguments.output);
  OutputFile* operands_file = outputs.open(arguments.save_operands,
                                           names_of(operands_to_save(product, Recipe::tensorwise)));
  // This also unpacks the table and readies the kernel, which would count against the speed.
  const Explanation explanation =
      explain_scaled_mm(product.problem(), product.options, {arguments.backend, arguments.threads});
  if (explanation.refusal) std::rethrow_exception(explanation.refusal);

  if (!arguments.a && explanation.plan)
    generate(request, arguments, static_cast<double>(output_bytes(*explanation.plan)));
  if (!arguments.a || product.is_outline) product = detail::prepare_product(request, flag_of);
  const GemmOptions& options = product.options;
  const auto [result, seconds] = run_timed(product, arguments);
  const ErrorReport error =
      error_report(product.a.operand, product.b.operand, options, result.output, result.call.plan);
  if (output_file) output_file->write({{.matrix = result.output, .shape = product.shape.output}});
  if (operands_file) operands_file->write(operands_to_save(product, explanation.inputs.recipe));
  outputs.commit();

  report_gemm({product.a, product.b, product.shape.b_transposed, options, explanation, result,
               product.shape.output, arguments.output, seconds, error},
              arguments.json);
  return fine;
}

}  // namespace mmaemu::cli
