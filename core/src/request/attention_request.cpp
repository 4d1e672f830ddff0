#include "request/attention_request.h"

#include <fmt/format.h>

#include "attention/rows.h"
#include "operand/choose_operand.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

std::string layout_text(bool has_tokens_first) {
  return fmt::format("Each must be [..., {}, size], or [length, size]",
                     has_tokens_first ? "length, heads" : "heads, length");
}

/// A copy of [..., x, y, size] as [..., y, x, size].
Tensor with_axes_swapped(const Tensor& tensor) {
  Tensor swapped = tensor;
  const std::size_t axis = tensor.shape.size() - 3;
  const std::int64_t x = tensor.shape[axis];
  const std::int64_t y = tensor.shape[axis + 1];
  std::swap(swapped.shape[axis], swapped.shape[axis + 1]);
  const int bytes = element_bytes(tensor.type);
  const auto [row_step, column_step] = tensor.steps();
  const auto buffer = allocate(checked_bytes(tensor.rows(), tensor.columns(), bytes));
  std::byte* to = buffer.get();
  for (std::int64_t row = 0; row < tensor.rows(); ++row) {
    allow_interruption(row);
    const std::int64_t source = row - row % (x * y) + row % x * y + row / x % y;
    const auto* from = static_cast<const std::byte*>(tensor.data) + source * row_step * bytes;
    for (std::int64_t i = 0; i < tensor.columns(); ++i)
      to = std::copy_n(from + i * column_step * bytes, bytes, to);
  }
  swapped.data = buffer.get();
  swapped.owner = buffer;
  swapped.column_major = false;
  swapped.strides.reset();
  return swapped;
}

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

  HeadsShape(const Tensor& tensor, bool has_tokens_first) : batch(tensor.shape) {
    if (batch.size() < 2)
      refuse_tensor(tensor,
                    fmt::format("it is {}. {}", shape_text(batch), layout_text(has_tokens_first)));
    if (batch.size() == 2) batch.insert(batch.begin() + (has_tokens_first ? 1 : 0), 1);
    for (std::int64_t* axis : {&size, &length, &heads}) {
      *axis = batch.back();
      batch.pop_back();
    }
    if (has_tokens_first) std::swap(length, heads);
  }

  bool operator==(const HeadsShape&) const = default;
};

AttentionProblem attention_problem(const Request& request, const AttentionTensors& tensors) {
  const bool has_tokens_first = request.has_tokens_first.value_or(false);
  const auto refuse = [&](int first, int second, const char* cause,
                          std::vector<Remedy> remedies = {}) {
    const Tensor& x = tensors.at(first).elements;
    const Tensor& y = tensors.at(second).elements;
    throw InvalidArgumentError(
        fmt::format("{} is {} and {} is {}: {}. {}", x.label, shape_text(x.shape), y.label,
                    shape_text(y.shape), cause, layout_text(has_tokens_first)),
        std::move(remedies));
  };
  const Remedy other_layout{"layout", has_tokens_first ? "bhsd" : "bshd",
                            "if the heads and the length are the other way round"};
  const HeadsShape q(tensors[0].elements, has_tokens_first);
  const HeadsShape k(tensors[1].elements, has_tokens_first);
  if (k != HeadsShape(tensors[2].elements, has_tokens_first))
    refuse(1, 2, "the shapes of K and V must be the same");
  if (q.size != k.size) refuse(0, 1, "their head sizes differ");
  if (q.batch != k.batch) refuse(0, 1, "the shapes of their batches differ");
  if (k.heads == 0 || q.heads % k.heads != 0)
    refuse(0, 1, "Q's heads must be a multiple of K's", {other_layout});
  // Models have up to 128 heads.
  if (!request.has_tokens_first && k.heads > 128 && k.length > 0 && q.length > 0 &&
      q.length <= 128 && q.length % k.length == 0) {
    refuse(0, 1, "so many heads of so few tokens look like FlashAttention's own layout",
           {other_layout, {"layout", "bhsd", "if they are not"}});
  }
  const Format format = attention_format(request, tensors);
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

std::vector<float> descales_of(const std::optional<Tensor>& tensor,
                               const AttentionProblem& problem) {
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
    : problem(attention_problem(request, tensors)),
      options(request.attention),
      shape(tensors[0].elements.shape),
      has_tokens_first(request.has_tokens_first.value_or(false)) {
  check_attention_problem(problem);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const StoredOperand& each = tensors.at(i);
    if (each.line_scales || each.block_scales || each.positions || each.tables) {
      refuse_tensor(
          each.elements,
          "it has scales of rows or blocks, or is compressed, which attention does not take");
    }
    descales.at(i) =
        descales_of(request.descales.at(i) ? request.descales.at(i) : each.scale, problem);
    check_descales(std::array{"Q", "K", "V"}.at(i), descales.at(i), problem);
    bytes += static_cast<double>(each.elements.size()) *
             (element_bytes(each.elements.type) * (has_tokens_first ? 2 : 1) + 1);
  }
  const GemmOptions& shared = request.options;
  options.gpu = shared.gpu;
  options.preset = shared.preset;
  options.profile = shared.profile;
  options.catalog = shared.catalog;
  options.strict = shared.strict.value_or(false);
}

std::vector<std::int64_t> AttentionOutline::lse_shape() const {
  std::vector<std::int64_t> own(shape.begin(), shape.end() - 1);
  if (has_tokens_first && own.size() > 1) std::swap(own.back(), own[own.size() - 2]);
  return own;
}

Matrix AttentionOutline::laid_out(const Matrix& output) const {
  if (!has_tokens_first) return output;
  Tensor tensor = tensor_of(output);
  tensor.shape = {problem.batch, problem.heads, problem.queries, problem.size};
  return view_of(with_axes_swapped(tensor), output.format);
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
                                 const AttentionOutline& outline) {
  const std::array descales{&operands.q_descale, &operands.k_descale, &operands.v_descale};
  const std::array codes{&operands.q, &operands.k, &operands.v};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& given = tensors.at(i).elements;
    if (!request.a.format && !format_of(given.type) && given.type != ElementType::fp64) {
      refuse_tensor(given, "it holds integers, which need a stated format",
                    {{"format", element_bytes(given.type) == 1 ? "e4m3" : "bf16",
                      "(or another) if they are its bit patterns"}});
    }
    Input& input = inputs.emplace_back(
        outline.has_tokens_first && given.shape.size() > 2 ? with_axes_swapped(given) : given,
        OperandOptions{outline.problem.format, request.conversion});
    input.shape = given.shape;
    const std::optional<float>& found = input.operand.scale;
    if (found && !outline.descales.at(i).empty())
      refuse_tensor(given, "it is quantised here, so it can have no other descale");
    *codes.at(i) = input.operand.codes;
    *descales.at(i) = found ? std::vector{*found} : outline.descales.at(i);
  }
}

AttentionErrors AttentionInputs::errors(const AttentionPlan& plan,
                                        const std::string& backend) const {
  const std::array converted{inputs[0].operand, inputs[1].operand, inputs[2].operand};
  return attention_errors(plan, operands, converted, backend);
}

AttentionSearchRecord search_attention(const AttentionOutline& outline, const Tensor& out,
                                       const AttentionOperands& operands,
                                       const RunOptions& running) {
  const AttentionProblem& problem = outline.problem;
  // Text has only two axes.
  const std::vector<std::int64_t> folded{problem.rows(), problem.size};
  if (out.shape != outline.shape && out.shape != folded) {
    refuse_tensor(out, fmt::format("it is {}, and the output is {}", shape_text(out.shape),
                                   shape_text(outline.shape)));
  }
  const Operand given = to_operand(out, {problem.out_format(), Conversion::round});
  Tensor codes = tensor_of(given.codes);
  codes.shape = {problem.batch, problem.queries, problem.heads, problem.size};
  return {identify_attention(problem, outline.options, operands,
                             outline.has_tokens_first
                                 ? view_of(with_axes_swapped(codes), problem.out_format())
                                 : given.codes,
                             running),
          outline.options, problem, given.changed};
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
