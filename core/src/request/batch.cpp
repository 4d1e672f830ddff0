#include "request/batch.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "operand/choose_operand.h"
#include "plan/extras.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

using Axes = std::span<const std::int64_t>;

Axes leading_axes(const Tensor& stack) {
  return Axes(stack.shape).first(std::max<std::size_t>(stack.shape.size(), 2) - 2);
}

std::int64_t count_in(Axes axes) {
  return std::accumulate(axes.begin(), axes.end(), std::int64_t{1}, std::multiplies());
}

/// The elements from a place in the tensor's matrix on, in a shape of up to two axes.
Tensor view_from(const Tensor& tensor, std::int64_t row, std::int64_t column, Axes shape) {
  const auto steps = tensor.steps();
  Tensor part = tensor;
  part.shape.assign(shape.begin(), shape.end());
  part.strides = steps;
  if (tensor.data != nullptr && part.size() != 0) {
    part.data = static_cast<const std::byte*>(tensor.data) +
                (row * steps[0] + column * steps[1]) * element_bytes(tensor.type);
  }
  return part;
}

Tensor rows_from(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  return view_from(tensor, first, 0, std::array{count, tensor.columns()});
}

/// Where one member lies in an operand: it is a matrix of a stack, or a group of rows.
class Share {
 public:
  /// The matrix of `stack` that the member at `place` among the batch's axes broadcasts to.
  Share(const Tensor& stack, Axes place, std::int64_t lines)
      : axes_(leading_axes(stack)), lines_(lines) {
    for (std::size_t axis = 0; axis < axes_.size(); ++axis)
      index_ =
          index_ * axes_[axis] + (axes_[axis] == 1 ? 0 : place[place.size() - axes_.size() + axis]);
  }
  /// `rows` of a matrix with `lines`, which are the group `index`.
  Share(Axes groups, std::int64_t index, LineRange rows, std::int64_t lines)
      : axes_(groups), index_(index), lines_(lines), rows_(rows) {}

  /// For what has rows for each matrix in turn, as a checkpoint's scales have.
  [[nodiscard]] Tensor of_rows(const Tensor& tensor) const {
    const std::int64_t parts = rows_ ? lines_ : count_in(axes_);
    if (parts == 0)
      return rows_from(tensor, 0, rows_ || tensor.shape.size() < 2 ? 0 : tensor.shape.end()[-2]);
    if (tensor.rows() % parts != 0) {
      refuse_tensor(tensor,
                    fmt::format("it is {}, but it needs rows for each of {} {}",
                                shape_text(tensor.shape), parts, rows_ ? "rows of A" : "matrices"));
    }
    const std::int64_t height = tensor.rows() / parts;
    return rows_ ? rows_from(tensor, rows_->first * height, rows_->count * height)
                 : rows_from(tensor, index_ * height, height);
  }

  /// For an option. It has the stack's leading axes, or else it serves every matrix alike.
  [[nodiscard]] Tensor of_option(const Tensor& tensor) const {
    const Axes shape = tensor.shape;
    if (tensor.size() == 1 || count_in(axes_) == 0) return tensor;
    const bool has_axes = !axes_.empty() && shape.size() >= axes_.size() &&
                          shape.size() <= axes_.size() + 2 &&
                          std::ranges::equal(axes_, shape.first(axes_.size()));
    if (rows_ && shape[0] == lines_ && (!has_axes || shape.size() <= 2)) {
      return shape.size() == 1 ? view_from(tensor, 0, rows_->first, std::array{rows_->count})
                               : of_rows(tensor);
    }
    if (!has_axes) return tensor;
    const Axes own = shape.subspan(axes_.size());
    if (shape.size() == 1 && shape[0] == lines_) {
      refuse_tensor(
          tensor,
          fmt::format("its {0} values could be one for each matrix, or one for each of a matrix's "
                      "lines. Give [{0}, 1, 1] for the first, or [1, {0}] for the second",
                      lines_));
    }
    if (own.empty())
      return view_from(tensor, index_ / tensor.columns(), index_ % tensor.columns(), own);
    return view_from(tensor, index_ * (own.size() == 2 ? own[0] : 1), 0, own);
  }

  void narrow(StoredOperand& operand, std::optional<GivenScale>& given) const {
    if (given) given->values = of_option(given->values);
    if (axes_.empty()) return;
    if (auto& scales = operand.line_scales; scales && scales->rows() == 1)
      scales = scales->transposed();
    if (operand.is_swizzled && operand.block_scales && !rows_) {
      operand.block_scales = of_option(*operand.block_scales);
    } else if (operand.block_scales) {
      operand.block_scales = of_rows(*operand.block_scales);
    }
    for (std::optional<Tensor>* companion :
         {&operand.line_scales, &operand.positions, &operand.tables}) {
      if (*companion) *companion = of_rows(**companion);
    }
    if (const auto scales = std::exchange(operand.input_scales, std::nullopt);
        scales && !rows_ && count_in(axes_) != 0)
      operand.input_scale = to_scale(of_rows(*scales));
    if (operand.scale) operand.scale = of_option(*operand.scale);
    if (operand.has_scales_by_matrix && operand.line_scales && !rows_ &&
        operand.line_scales->size() > 0) {
      operand.scale = view_from(*operand.line_scales, 0, 0, {});
      operand.line_scales.reset();
      if (!operand.block_scales) operand.recipe.reset();
    }
    operand.elements = of_rows(operand.elements);
    if (!rows_) operand.elements.label += fmt::format("[{}]", index_);
  }

 private:
  Axes axes_;
  std::int64_t index_ = 0;
  std::int64_t lines_;
  std::optional<LineRange> rows_;
};

}  // namespace

Batch::Batch(Request request, SpellOption spell)
    : whole_(std::move(request)), is_grouped_(whole_.offsets) {
  if (!is_batch(whole_)) {
    const GemmShape single = product_shape(whole_, spell);
    ends_ = {single.sizes.m};
    shape_ = single.output;
    columns_ = single.sizes.n;
    return;
  }
  const Tensor& b = whole_.b.elements;
  columns_ = b.shape.end()[has_k_last(whole_, Side::b) ? -2 : -1];
  if (const auto offsets = std::exchange(whole_.offsets, std::nullopt)) {
    read_offsets(*offsets);
  } else {
    broadcast();
  }
  shape_.push_back(columns_);
  whole_.options.is_batched = true;
  if (whole_.c && (whole_.c->rows() != rows() || whole_.c->columns() != columns_)) {
    refuse_tensor(*whole_.c, fmt::format("the starting accumulator is {}, and the output {}",
                                         shape_text(whole_.c->shape), shape_text(shape_)));
  }
}

void Batch::broadcast() {
  const auto& [a, b] = std::tie(whole_.a.elements, whole_.b.elements);
  const Axes of_a = leading_axes(a);
  const Axes of_b = leading_axes(b);
  double count = 1;
  for (std::size_t from_end = std::max(of_a.size(), of_b.size()); from_end > 0; --from_end) {
    const std::int64_t x = from_end <= of_a.size() ? of_a[of_a.size() - from_end] : 1;
    const std::int64_t y = from_end <= of_b.size() ? of_b[of_b.size() - from_end] : 1;
    if (x != y && x != 1 && y != 1) {
      throw InvalidArgumentError(fmt::format(
          "the batches do not broadcast: {} is {} and {} is {}. Before the last two, sizes must be "
          "equal or 1, and these have {} and {}",
          a.label, shape_text(a.shape), b.label, shape_text(b.shape), x, y));
    }
    count *= static_cast<double>(leading_.emplace_back(x == 1 ? y : x));
  }
  if (count > max_batch_size)
    throw InvalidArgumentError(
        fmt::format("a batch has at most {} products, not {}", max_batch_size, count));
  const std::int64_t m = a.shape.size() >= 2 ? a.shape.end()[-2] : 1;
  for (std::int64_t index = 0; index < count_in(leading_); ++index)
    ends_.push_back((index + 1) * m);
  shape_ = leading_;
  if (a.shape.size() >= 2) shape_.push_back(m);
}

void Batch::read_offsets(const Tensor& offsets) {
  const auto& [a, b] = std::tie(whole_.a.elements, whole_.b.elements);
  if (a.shape.size() != 2 || b.shape.size() != 3 || b.shape[0] > max_batch_size) {
    throw InvalidArgumentError(fmt::format(
        "a grouped product takes A [M, K] and B [E, K, N] with E up to {}, not {} and {}",
        max_batch_size, shape_text(a.shape), shape_text(b.shape)));
  }
  leading_ = {b.shape[0]};
  shape_ = {a.rows()};
  const std::string rule = fmt::format(
      "offsets are {} that never fall, from 0 or more to M = {}. Each ends one matrix's rows of A",
      counted(b.shape[0], "integer"), a.rows());
  if (offsets.size() != b.shape[0] || std::min(offsets.rows(), offsets.columns()) > 1)
    refuse_tensor(offsets, fmt::format("it is {}, but {}", shape_text(offsets.shape), rule));
  Tensor integers = offsets;
  if (integers.type == ElementType::bits32) integers.type = ElementType::int32;
  if (is_bit_pattern(integers.type))
    refuse_tensor(offsets, "save offsets as integers of 32 or 64 bits");
  for (std::int64_t index = 0; index < offsets.size(); ++index) {
    const auto [row, column] = std::pair(index / offsets.columns(), index % offsets.columns());
    const double end = integers.value(row, column);
    const auto least = static_cast<double>(index + 1 == offsets.size() ? a.rows() : rows());
    if (!(end >= least && end <= static_cast<double>(a.rows()) && end == std::floor(end)))
      refuse_tensor(offsets,
                    fmt::format("it has {}, but {}", describe_value(integers, row, column), rule));
    ends_.push_back(static_cast<std::int64_t>(end));
    if (ends_[index] - first_row(index) > ends_[tallest_] - first_row(tallest_)) tallest_ = index;
  }
  if (rows() != a.rows()) refuse_tensor(offsets, "it is empty, but " + rule);
}

Request Batch::member(std::int64_t index) const {
  Request request = whole_;
  if (!is_batch(whole_)) return request;
  const auto& [a, b] = std::tie(whole_.a.elements, whole_.b.elements);
  // An empty batch is still planned.
  const bool is_empty = size() == 0;
  const std::vector<std::int64_t> place =
      is_empty ? std::vector<std::int64_t>(leading_.size()) : unravel(index, leading_);
  const LineRange own{first_row(index), is_empty ? 0 : ends_[index] - first_row(index)};
  const Share of_a = is_grouped_ ? Share(leading_, index, own, a.rows())
                                 : Share(a, place, a.shape.size() >= 2 ? a.shape.end()[-2] : 1);
  const Share of_b(b, place, columns_);
  of_a.narrow(request.a, request.scales[0]);
  of_b.narrow(request.b, request.scales[1]);
  if (request.bias && request.bias->shape.size() > 1) request.bias = of_b.of_option(*request.bias);
  if (request.c) request.c = rows_from(*request.c, own.first, own.count);
  return request;
}

BoundBatch bind_batch(const Batch& batch, const Plan& tallest, SpellOption spell, std::byte* out,
                      const PreparedProduct* prepared, const Remote& remote) {
  const auto prepare = [&](std::int64_t index) {
    if (index == batch.tallest() && prepared != nullptr && !prepared->is_outline) return *prepared;
    Request request = batch.member(index);
    // A member may have too few rows for its scales to show the recipe.
    request.options.recipe = tallest.inputs().recipe;
    return prepare_product(request, spell, remote);
  };
  BoundBatch bound;
  const std::int64_t row_bytes = batch.columns() * info(tallest.epilogue().format).bytes;
  for (std::int64_t index = 0; index < batch.size() && row_bytes > 0; ++index) {
    const std::int64_t first = batch.first_row(index);
    if (batch.first_row(index + 1) == first) continue;
    const PreparedProduct product = prepare(index);
    const Plan& plan = bound.plans.emplace_back(plan_for(product, tallest));
    bound.gemms.push_back(bind_prepared(product, plan));
    if (out != nullptr) bound.gemms.back().out = out + first * row_bytes;
    bound.first_rows.push_back(first);
    InterruptionScope::check();
  }
  return bound;
}

}  // namespace mmaemu::detail
