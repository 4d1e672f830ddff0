#include "attention/exact_row.h"

#include <numbers>
#include <numeric>

#include "support/random.h"

namespace mmaemu::detail {
namespace {

/// e^x for x <= 0. Unlike the C library's, it has the same last bits everywhere.
double portable_exp(double x) {
  if (!(x > -750)) return 0;
  const double n = std::round(x * std::numbers::log2e);
  double sum = 1;
  for (int power = 14; power > 0; --power) sum = 1 + sum * (x - n * std::numbers::ln2) / power;
  return std::ldexp(sum, static_cast<int>(n));
}

}  // namespace

void scale_all(Doubles& values, double factor) {
  for (double& value : values) value *= factor;
}

void add_scaled(Doubles& sums, double factor, const Doubles& terms) {
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
}

double dot_of(const Doubles& x, const Doubles& y) {
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

void ExactRow::add(double logit, const Doubles& value) {
  if (logit > maximum_) {
    const double factor = portable_exp(maximum_ - logit);
    scale_all(sums_, factor);
    total_ *= factor;
    squares_ *= factor * factor;
    maximum_ = logit;
  }
  const double weight = portable_exp(logit - maximum_);
  add_scaled(sums_, weight, value);
  total_ += weight;
  squares_ += weight * weight * dot_of(value, value);
}

Doubles ExactRow::times(double factor) const {
  Doubles result = sums_;
  if (total_ > 0) scale_all(result, factor / total_);
  return result;
}

DecodedRows::DecodedRows(const AttentionOperands& operands, std::span<const Operand> converted)
    : operands_(operands),
      converted_(converted),
      has_originals_(
          std::ranges::any_of(converted, [](const Operand& each) { return !!each.original; })) {
  const FormatInfo& format = info(operands.q.format);
  for (std::uint32_t code = 0; code < 2 * format.sign_bit(); ++code)
    values_.push_back(static_cast<float>(decode(code, format.format)));
}

double DecodedRows::scale_of(const AttentionPlan& plan, std::int64_t kv_head) const {
  return double{plan.scale()} * descale_of(operands_.q_descale, kv_head) *
         descale_of(operands_.k_descale, kv_head);
}

void DecodedRows::read(Qkv operand, std::int64_t row, Doubles& to) const {
  const Matrix& codes =
      *std::array{&operands_.q, &operands_.k, &operands_.v}.at(static_cast<std::size_t>(operand));
  const int bytes = info(codes.format).bytes;
  to.resize(codes.columns);
  for (std::int64_t i = 0; i < codes.columns; ++i)
    to[i] = values_[load_code(codes.data, row * codes.row_stride + i * codes.column_stride, bytes)];
}

void DecodedRows::read_original(Qkv operand, std::int64_t row, Doubles& to) const {
  const Operand& own = converted_[static_cast<std::size_t>(operand)];
  if (!own.original) return read(operand, row, to);
  to.resize(own.codes.columns);
  for (std::int64_t i = 0; i < own.codes.columns; ++i)
    to[i] = own.original->value(row, i) / own.scale.value_or(1);
}

std::vector<std::int64_t> sampled_rows(const AttentionProblem& problem, std::int64_t most) {
  const std::int64_t samples =
      std::min(problem.rows(),
               std::clamp<std::int64_t>((1 << 23) / (problem.keys * problem.size + 1), 1, most));
  Random random(0);
  std::vector<std::int64_t> rows;
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::int64_t first = sample * problem.rows() / samples;
    const std::int64_t count = (sample + 1) * problem.rows() / samples - first;
    rows.push_back(first + static_cast<std::int64_t>(random.next() >> 1) % count);
  }
  return rows;
}

}  // namespace mmaemu::detail
