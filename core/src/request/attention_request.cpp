#include "request/attention_request.h"

#include <fmt/format.h>

#include "attention/rows.h"
#include "operand/choose_operand.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

constexpr std::string_view attention_layout =
    "Each must be [..., heads, length, size], or [length, size]";

/// The stated one; else that of the codes among them; else the usual one.
Format attention_format(const Request& request, const AttentionTensors& tensors) {
  if (request.a.format) return *request.a.format;
  if (request.conversion == Conversion::quantize) return Format::e4m3;
  const Tensor* first = nullptr;
  for (const StoredOperand& each : tensors) {
    const Tensor& tensor = each.elements;
    if (!format_of(tensor.type) || element_bytes(tensor.type) > 2) continue;
    if (first != nullptr && first->type != tensor.type) {
      throw InvalidArgumentError(
          fmt::format("{} is {} and {} is {}, but attention takes one format", first->label,
                      name(first->type), tensor.label, name(tensor.type)),
          {{"format", "bf16", "(or another) to convert them"}});
    }
    first = &tensor;
  }
  return first != nullptr ? format_of(first->type).value_or(Format::bf16) : Format::bf16;
}

struct HeadsShape {
  std::vector<std::int64_t> batch;
  std::int64_t heads;
  std::int64_t length;
  std::int64_t size;

  explicit HeadsShape(const Tensor& tensor) : batch(tensor.shape) {
    if (batch.size() < 2)
      refuse_tensor(tensor, fmt::format("it is {}. {}", shape_text(batch), attention_layout));
    if (batch.size() == 2) batch.insert(batch.begin(), 1);
    for (std::int64_t* axis : {&size, &length, &heads}) {
      *axis = batch.back();
      batch.pop_back();
    }
  }

  bool operator==(const HeadsShape&) const = default;
};

AttentionProblem attention_problem(const AttentionTensors& tensors, Format format) {
  const auto refuse = [&](int first, int second, const char* cause) {
    const Tensor& x = tensors.at(first).elements;
    const Tensor& y = tensors.at(second).elements;
    throw InvalidArgumentError(fmt::format("{} is {} and {} is {}: {}. {}", x.label,
                                           shape_text(x.shape), y.label, shape_text(y.shape), cause,
                                           attention_layout));
  };
  const HeadsShape q(tensors[0].elements);
  const HeadsShape k(tensors[1].elements);
  if (k != HeadsShape(tensors[2].elements)) refuse(1, 2, "the shapes of K and V must be the same");
  if (q.size != k.size) refuse(0, 1, "their head sizes differ");
  if (q.batch != k.batch) refuse(0, 1, "the shapes of their batches differ");
  if (k.heads == 0 || q.heads % k.heads != 0) refuse(0, 1, "Q's heads must be a multiple of K's");
  double batch = 1;
  for (const std::int64_t size : q.batch) batch *= static_cast<double>(size);
  return {q.heads,
          q.length,
          k.length,
          q.size,
          format,
          k.heads,
          static_cast<std::int64_t>(std::min<double>(batch, max_dimension + 1))};
}

/// An option replaces the scale that a file has, but not one that quantising has just found.
std::vector<float> descales_of(const std::optional<Tensor>& given, const StoredOperand& stored,
                               const Operand& operand, const AttentionProblem& problem) {
  if (operand.scale) {
    if (given)
      refuse_tensor(stored.elements, "it is quantised here, so it can have no other descale");
    return {*operand.scale};
  }
  const std::optional<Tensor>& tensor = given ? given : stored.scale;
  if (!tensor) return {};
  // [batch, 1] could otherwise pass for one value for each head.
  if (tensor->size() > 1 && tensor->columns() != problem.kv_heads) {
    refuse_tensor(*tensor,
                  fmt::format("it is {}, but descales end in an axis for K's {}",
                              shape_text(tensor->shape), counted(problem.kv_heads, "head")));
  }
  if (tensor->size() == 0) refuse_tensor(*tensor, "it has no descale");
  const Matrix values = fp32_of(*tensor, "descales");
  std::vector<float> descales(tensor->size());
  for (std::int64_t i = 0; i < tensor->size(); ++i)
    descales[i] = static_cast<float>(values.value(i / values.columns, i % values.columns));
  return descales;
}

}  // namespace

AttentionOutline::AttentionOutline(const Request& request, const AttentionTensors& tensors)
    : problem(attention_problem(tensors, attention_format(request, tensors))),
      options(request.attention),
      shape(tensors[0].elements.shape) {
  check_attention_problem(problem);
  for (const StoredOperand& each : tensors) {
    if (each.line_scales || each.block_scales || each.positions || each.tables)
      refuse_tensor(each.elements,
                    "it has scales of rows or blocks, or is compressed, which "
                    "attention does not take");
  }
  const GemmOptions& shared = request.options;
  options.gpu = shared.gpu;
  options.preset = shared.preset;
  options.profile = shared.profile;
  options.catalog = shared.catalog;
  options.strict = shared.strict.value_or(false);
}

AttentionExplanation::AttentionExplanation(const AttentionOutline& outline,
                                           const std::string& asked)
    : planned(plan_attention(outline.problem, outline.options)),
      contexts(splits_by_context(outline.problem, outline.options)) {
  const RunReport report = attention_backend(planned.plan, asked);
  backend = report.backend;
  std::ranges::copy(report.warnings, std::back_inserter(planned.warnings));
}

AttentionInputs::AttentionInputs(const Request& request, const AttentionTensors& tensors,
                                 const AttentionProblem& problem) {
  const std::array descales{&operands.q_descale, &operands.k_descale, &operands.v_descale};
  const std::array codes{&operands.q, &operands.k, &operands.v};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    // Raw integers need a format that is stated.
    const bool is_stated = request.a.format || !is_bit_pattern(tensors[i].elements.type);
    const OperandOptions options{.format = is_stated ? std::optional(problem.format) : std::nullopt,
                                 .conversion = request.conversion,
                                 .signed_are_values = !request.a.format};
    const Operand& operand = inputs.emplace_back(tensors[i].elements, options).operand;
    *codes.at(i) = operand.codes;
    *descales.at(i) = descales_of(request.descales.at(i), tensors[i], operand, problem);
  }
}

AttentionErrors AttentionInputs::errors(const AttentionPlan& plan) const {
  const std::array converted{inputs[0].operand, inputs[1].operand, inputs[2].operand};
  return attention_errors(plan, operands, converted);
}

Matrix attention_output(const Tensor& out, const AttentionOutline& outline) {
  const AttentionProblem& problem = outline.problem;
  // Text has only two axes.
  const std::vector<std::int64_t> folded{problem.rows(), problem.size};
  if (out.shape != outline.shape && out.shape != folded) {
    refuse_tensor(out, fmt::format("it is {}, and the output is {}", shape_text(out.shape),
                                   shape_text(outline.shape)));
  }
  return to_operand(out, {.format = problem.out_format()}).codes;
}

KeyWindow parse_window(std::string_view text) {
  const std::vector<std::string_view> sides = split(text, ',');
  const auto left = parse_integer(sides.front());
  const auto right = parse_integer(sides.back());
  if (sides.size() == 2 && left && right) return {*left, *right};
  throw InvalidArgumentError(fmt::format(
      "the window is the keys to the left and to the right, as in 4095,0, with -1 for all; not {}",
      quote(text)));
}

}  // namespace mmaemu::detail
