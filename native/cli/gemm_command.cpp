#include <fmt/format.h>

#include <chrono>

#include "cli/commands.h"
#include "cli/gemm_report.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/progress_bar.h"
#include "cuda/dispatch.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "mmaemu/generate.h"
#include "mmaemu/scaled_mm.h"
#include "numerics/matrices.h"
#include "plan/planner.h"
#include "support/strings.h"
#include "threads/products.h"

namespace mmaemu::cli {
namespace {

using detail::PreparedProduct;
using detail::Request;

/// How the built-in problem's A and B are made.
struct Seeding {
  std::uint64_t seed = 0;
  bool is_revealing = false;
  std::vector<Format> formats;  ///< in which they start
  double bytes = 0;             ///< with those of their conversions
};

/// Gives the request its operands, as outlines until generate() is called.
Seeding outline_seeded(Request& request, const GemmArguments& arguments) {
  const GemmOptions& options = request.options;
  const auto sizes = parse_random(arguments.random.value_or("512,1024,1920"), "M,N,K");
  const auto [m, n, k, a_format, b_format] = request.problem_of({sizes[0], sizes[1], sizes[2]});
  for (const auto& [what, size] : {std::pair{"M", m}, {"N", n}, {"K", k}})
    detail::check_dimension(what, size);
  request.transpose_b = true;
  request.prune = request.prune || options.sparse_a;
  const bool has_scales =
      request.scales[0] || request.scales[1] || request.a.block_scales || request.b.block_scales;
  if (arguments.revealing && has_scales)
    throw InvalidArgumentError("--revealing makes the scales too, so none can be given");
  const bool needs_scales = options.recipe.value_or(Recipe::tensorwise) != Recipe::tensorwise;
  if ((needs_scales && !has_scales) || (arguments.revealing && info(a_format).bytes == 1))
    request.conversion = Conversion::quantize;

  // Where it is to be rounded or quantised, an operand starts as fp32 values.
  const bool converts = request.conversion != Conversion::exact;
  Seeding seeding{detail::parse_seed(arguments.seed.value_or("0"), flag_of), arguments.revealing};
  for (const auto& [operand, rows, format] :
       {std::tuple{&request.a, m, a_format}, {&request.b, n, b_format}}) {
    const Format start = seeding.formats.emplace_back(converts ? Format::fp32 : format);
    seeding.bytes +=
        static_cast<double>(rows * k) * (info(start).bytes + (converts ? info(format).bytes : 0));
    operand->elements = {.type = element_type(start),
                         .shape = {rows, k},
                         .label = fmt::format("seed {}", seeding.seed)};
    operand->format = format;
  }
  return seeding;
}

void generate(Request& request, const Seeding& seeding, double output_bytes) {
  detail::check_fits_in_memory("the operands and the output", seeding.bytes + output_bytes);
  for (const auto& [elements, stream] :
       {std::pair{&request.a.elements, 0U}, {&request.b.elements, 1U}}) {
    const auto [rows, k] = std::pair(elements->rows(), elements->columns());
    const Format format = seeding.formats[stream];
    const Recipe recipe = request.options.recipe.value_or(Recipe::tensorwise);
    const Matrix seeded = seeding.is_revealing
                              ? revealing_matrix(rows, k, format, recipe, seeding.seed, stream)
                              : random_matrix(rows, k, format, seeding.seed, stream);
    elements->data = seeded.data;
    elements->owner = seeded.owner;
  }
}

/// If they are a batch, the request becomes the member that stands for all in the plan and the
/// report.
std::optional<detail::Batch> read_files(Request& request, const GemmArguments& arguments) {
  if (!arguments.b) throw InvalidArgumentError("gemm takes two files, A and B, or none");
  if (arguments.random || arguments.seed || arguments.revealing) {
    throw InvalidArgumentError(
        "--random, --seed and --revealing are for the built-in problem, without files");
  }
  read_operands(request, arguments);
  if (is_batch(request) && arguments.save_operands)
    throw InvalidArgumentError(
        "--save-operands keeps a single product, and B is a stack; NAME[0] is its first matrix");
  const GemmOptions& options = request.options;
  detail::Batch batch(request, flag_of);
  const int out_bytes = info(options.accumulate ? Format::fp32 : options.out_dtype).bytes;
  detail::check_fits_in_memory(
      fmt::format("the [{}, {}] product of {} and {}", batch.rows(), batch.columns(),
                  request.a.elements.label, request.b.elements.label),
      static_cast<double>(batch.rows()) * static_cast<double>(batch.columns()) * out_bytes);
  if (!is_batch(request)) return std::nullopt;
  request = batch.member(batch.tallest());
  return batch;
}

void note_unused_scales(const Request& request) {
  const GemmOptions& options = request.options;
  if (options.accumulate && (request.scales[0] || request.scales[1] || request.scale_result)) {
    say("note", "--accumulate applies no scale");
  } else if (request.scale_result && info(options.out_dtype).bytes != 1) {
    say("note", "--scale-result applies to FP8 output only");
  }
  if (options.accumulate && request.bias) say("note", "--accumulate adds no bias");
}

TimedRun run_timed(const PreparedProduct& product, const std::optional<detail::Batch>& batch,
                   const Plan& plan, RunOptions running) {
  ProgressBar bar;
  running.progress = bar.as_progress();
  const auto start = std::chrono::steady_clock::now();
  auto [output, report] = [&] {
    if (!batch)
      return detail::run_plan(plan, product.a.operand.codes, product.b.operand.codes,
                              product.options.extras, running);
    const detail::NewMatrix out =
        detail::allocate_matrix(plan.epilogue().format, batch->rows(), batch->columns());
    return std::pair(out.matrix, run_batch(*batch, product, plan, flag_of, out.data, running));
  }();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {std::move(output), std::move(report), elapsed.count()};
}

}  // namespace

ExitCode gemm_command(const GemmArguments& arguments) {
  Request request = read_options(arguments);
  request.options = with_environment(request.options);
  note_unused_scales(request);
  std::optional<Seeding> seeding;
  std::optional<detail::Batch> batch;
  if (arguments.a) {
    batch = read_files(request, arguments);
  } else {
    seeding = outline_seeded(request, arguments);
  }

  // Every refusal comes before the operands are made or converted.
  PreparedProduct product = detail::outline_product(request, flag_of);
  Outputs outputs;
  OutputFile* output_file = outputs.open(arguments.output);
  OutputFile* operands_file = outputs.open(arguments.save_operands,
                                           names_of(operands_to_save(product, Recipe::tensorwise)));
  // This also unpacks the table and readies the kernel, which would count against the speed.
  const RunOptions running = run_options({request.backend, request.threads});
  const Explanation explanation =
      cuda::with_any_backend(detail::plan_call(product.problem(), product.options), running);
  const Plan& outlined = detail::plan_in(explanation);

  if (seeding) generate(request, *seeding, static_cast<double>(output_bytes(outlined)));
  if (seeding || product.is_outline) product = detail::prepare_product(request, flag_of);
  const Plan plan = plan_for(product, outlined);
  const TimedRun run = run_timed(product, batch, plan, running);
  ErrorReport error;
  if (detail::size_of(run.output) > 0) {
    const Matrix own = detail::rows_in(
        run.output, {batch ? batch->first_row(batch->tallest()) : 0, plan.problem().m});
    error = error_report(product.a.operand, product.b.operand, product.options, own, plan);
  }
  if (batch) product.shape.output = batch->shape();
  if (output_file) output_file->write({{.matrix = run.output, .shape = product.shape.output}});
  if (operands_file) operands_file->write(operands_to_save(product, explanation.inputs.recipe));
  outputs.commit();

  report_gemm({product, explanation, plan, run, arguments.output, error,
               batch ? std::optional(batch->size()) : std::nullopt},
              arguments.json);
  return fine;
}

}  // namespace mmaemu::cli
