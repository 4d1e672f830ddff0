#include <fmt/format.h>

#include <chrono>

#include "cli/attention_report.h"
#include "cli/commands.h"
#include "cli/input_files.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/progress_bar.h"
#include "io/machine.h"
#include "mmaemu/environment.h"
#include "mmaemu/generate.h"
#include "numerics/matrices.h"
#include "threads/attention.h"
#include "threads/products.h"

namespace mmaemu::cli {
namespace {

using detail::AttentionInputs;
using detail::AttentionOutline;
using detail::AttentionTensors;

constexpr std::array operand_names{"q", "k", "v"};

AttentionTensors read_tensors(const detail::Request& request, const AttentionArguments& arguments) {
  if (!arguments.v)
    throw InvalidArgumentError(
        "attention takes three files, Q, K and V, or none. A tensor in a file is "
        "FILE.safetensors:NAME");
  if (arguments.random || arguments.seed || arguments.kv_heads || arguments.batch ||
      arguments.v_mean || arguments.save_operands) {
    throw InvalidArgumentError(
        "--random, --seed, --kv-heads, --batch, --v-mean and --save-operands are for the built-in "
        "problem, without files");
  }
  AttentionTensors tensors;
  const std::array files{&arguments.a, &arguments.b, &arguments.v};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const detail::StoredOptions options{
        .format = request.a.format,
        .scale_option = fmt::format("{}_descale", operand_names.at(i)),
        .has_own_scales = request.descales.at(i).has_value()};
    tensors.at(i) = read_stored(files.at(i)->value_or(""), options, arguments.text);
  }
  return tensors;
}

/// With no elements, until seed_tensors() is called.
AttentionTensors outline_tensors(const detail::Request& request,
                                 const AttentionArguments& arguments) {
  const std::vector<std::int64_t> sizes =
      parse_random(arguments.random.value_or("4,512,512,128"), "HEADS,QUERIES,KEYS,SIZE");
  // Where it is to be rounded or quantised, an operand starts as fp32 values.
  const Format start = request.conversion != Conversion::exact
                           ? Format::fp32
                           : request.a.format.value_or(Format::bf16);
  AttentionTensors tensors;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    Tensor& tensor = tensors.at(i).elements = {
        .type = element_type(start),
        .shape = {i == 0 ? sizes[0] : arguments.kv_heads.value_or(sizes[0]), sizes[i == 0 ? 1 : 2],
                  sizes[3]},
        .label = fmt::format("seeded {}", operand_names.at(i))};
    if (request.has_tokens_first == true) std::swap(tensor.shape[0], tensor.shape[1]);
    if (arguments.batch) tensor.shape.insert(tensor.shape.begin(), *arguments.batch);
  }
  return tensors;
}

void seed_tensors(AttentionTensors& tensors, std::uint64_t seed, double v_mean) {
  for (std::uint32_t stream = 0; stream < tensors.size(); ++stream) {
    Tensor& tensor = tensors.at(stream).elements;
    const Format format = format_of(tensor.type).value_or(Format::fp32);
    Matrix seeded = random_matrix(tensor.rows(), tensor.columns(), format, seed, stream);
    if (stream == 2 && v_mean != 0) {
      seeded = detail::build_matrix(
          format, seeded.rows, seeded.columns, [&](std::int64_t row, std::int64_t column) {
            return encode(seeded.value(row, column) + v_mean, format, Overflow::saturate);
          });
    }
    tensor.data = seeded.data;
    tensor.owner = seeded.owner;
  }
}

/// Each with its one descale, under the name that a reader takes for it.
std::vector<NamedMatrix> operands_to_save(const AttentionInputs& given) {
  const AttentionOperands& operands = given.operands;
  const std::array descales{&operands.q_descale, &operands.k_descale, &operands.v_descale};
  std::vector<NamedMatrix> tensors;
  for (std::size_t i = 0; i < descales.size(); ++i) {
    tensors.push_back({operand_names.at(i), given.inputs[i].operand.codes, given.inputs[i].shape});
    if (descales.at(i)->size() > 1)
      throw InvalidArgumentError("--save-operands keeps only one descale for each operand");
    if (descales.at(i)->size() == 1) {
      tensors.push_back({fmt::format("{}_scale", operand_names.at(i)),
                         Matrix::row_major(descales.at(i)->data(), Format::fp32, 1, 1),
                         {}});
    }
  }
  return tensors;
}

}  // namespace

ExitCode attention_command(const AttentionArguments& arguments) {
  detail::Request request = read_options(arguments);
  if (arguments.identify) {
    request = for_search(request);
  } else {
    request.options = with_environment(request.options);
  }
  if (!arguments.a) request.has_tokens_first = request.has_tokens_first.value_or(false);
  AttentionTensors tensors =
      arguments.a ? read_tensors(request, arguments) : outline_tensors(request, arguments);
  const std::uint64_t seed = detail::parse_seed(arguments.seed.value_or("0"), flag_of);
  const AttentionOutline outline(request, tensors);
  RunOptions running = run_options({request.backend, request.threads});
  if (arguments.explain) {
    report_explanation(outline, running.backend, arguments.json);
    return fine;
  }
  const auto inputs = [&] {
    if (!arguments.a) {
      detail::check_fits_in_memory("the operands and the output", outline.bytes);
      seed_tensors(tensors, seed, arguments.v_mean.value_or(0));
    }
    return AttentionInputs(request, tensors, outline);
  };
  if (arguments.identify) {
    const Tensor out = read_input(*arguments.identify, arguments.text);
    const detail::AttentionSearchRecord record =
        search_attention(outline, out, inputs().operands, running);
    check_inputs_are_unchanged();
    report_identification(record, arguments.json);
    return exit_code_of(record.result.verdict);
  }

  // Every refusal of the plan comes before the operands are made or converted.
  const PlannedAttention planned = plan_attention(outline.problem, outline.options);
  Outputs outputs;
  OutputFile* output_file = outputs.open(arguments.output);
  OutputFile* lse_file = outputs.open(arguments.lse, {"lse"});
  // This also readies the kernel, which would count against the speed.
  detail::attention_backend(planned.plan, running.backend);
  const AttentionInputs given = inputs();
  if (arguments.save_operands) {
    if (outline.has_tokens_first)
      throw InvalidArgumentError("--save-operands keeps only the layout bhsd");
    const std::vector<NamedMatrix> saved = operands_to_save(given);
    outputs.open(arguments.save_operands, names_of(saved))->write(saved);
  }

  std::optional<ProgressBar> bar(std::in_place);
  running.progress = bar->as_progress();
  const auto start = std::chrono::steady_clock::now();
  AttentionResult result = detail::run_planned(planned, given.operands, running);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  bar.reset();
  const AttentionErrors errors = given.errors(planned.plan, running.backend);
  result.output = outline.laid_out(result.output);
  if (output_file) output_file->write({{.matrix = result.output, .shape = outline.shape}});
  if (lse_file) lse_file->write({{.matrix = result.lse, .shape = outline.lse_shape()}});
  outputs.commit();
  report_attention({outline, given, result, errors, elapsed.count(), arguments.output},
                   arguments.json);
  return fine;
}

}  // namespace mmaemu::cli
