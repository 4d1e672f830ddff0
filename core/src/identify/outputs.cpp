#include "identify/outputs.h"

#include <algorithm>
#include <bit>

#include "numerics/matrices.h"

namespace mmaemu::detail {
namespace {

/// An error past every limit, whose square can still be summed.
constexpr double far = 0x1p30;

double leading_bit(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & (std::uint64_t{0x7FF} << 52));
}

double least_normal_of(Format format) { return std::ldexp(1, info(format).min_exponent()); }

double finite_part(double value) { return std::isfinite(value) ? value : 0; }

/// What scaling in fp32 can add, in any order.
double scaling_slack(const Output& output) {
  return finite_part(0x1p-22 * (std::abs(output.exact - output.bias) + std::abs(output.bias)) +
                     0x1p-149 * (1 + output.size / std::abs(output.scale)));
}

}  // namespace

Cast::Cast(Format format, bool may_repeat)
    : may_repeat_(may_repeat),
      largest_(decode(info(format).largest_code, format)),
      least_normal_(least_normal_of(format)),
      step_(std::ldexp(1, -info(format).fraction_bits)),
      // FP8 is often cast from a result in bf16.
      reach_(0.5 + (is_fp8(format) ? 0x1p-8 / step_ : 0)) {}

double Cast::operator()(double value) const {
  // The last place of `ruler` is the value's ulp, so the addition rounds to it.
  const double ruler = 0x1.8p52 * ulp(value);
  return std::clamp(value, -largest_, largest_) + ruler - ruler;
}

double Cast::ulp(double value) const {
  return std::max(leading_bit(std::min(std::abs(value), largest_)), least_normal_) * step_;
}

double Cast::slack(const Output& output) const {
  const double value = std::isfinite(output.value) ? output.value : finite_part(output.exact);
  const double unbiased = std::abs(value - output.bias) + ulp(value);
  return ulp(value) * reach_ + (may_repeat_ && output.bias != 0 ? ulp(unbiased) / 2 : 0) +
         scaling_slack(output);
}

double Cast::beyond(const Output& output, double before, double slack) const {
  const double distance = std::abs(std::clamp(output.value, -largest_, largest_) -
                                   std::clamp(before, -largest_, largest_));
  return distance <= slack ? 0 : std::fmin((distance - slack) / output.size, far);
}

double Cast::miss(const Output& output, double before) const {
  if (output.is_match && before == output.modelled) return 0;
  return beyond(output, before, ulp(output.value) * reach_ + scaling_slack(output));
}

double Cast::excess(const Output& output) const {
  if (output.is_summable && !(output.is_match && !holds(output.value)))
    return beyond(output, output.exact, slack(output));
  // Where partial sums can overflow, the order decides between a number, Inf and NaN.
  if (output.is_match || output.size >= 0x1p125 * std::abs(output.scale)) return 0;
  if (std::isnan(output.value))
    return std::isnan(output.exact) || std::isnan(output.nearest) ? 0 : far;
  return !holds(output.value) && output.value * output.exact > 0 ? 0 : far;
}

Examiner::Examiner(Subject& under_test, const Fit& nearest, bool may_cast_twice)
    : subject(under_test),
      gemm(subject.gemm(nearest.summation->b_transposed)),
      cast(nearest.ending->out.format, may_cast_twice),
      nearest_(nearest),
      a_(squares_of(Side::a)),
      b_(squares_of(Side::b)),
      squares_plan_(plan_gemm({subject.problem.m, subject.problem.n, subject.problem.k,
                               Format::e5m2, Format::e5m2},
                              {.preset = "hopper", .accumulate = true})
                        .plan) {}

Examiner::Squares Examiner::squares_of(Side side) const {
  const Matrix& operand = gemm.operand(side);
  const std::int64_t depth = subject.problem.k;
  const NewMatrix squares = allocate_matrix(Format::e5m2, operand.rows, depth);
  Squares result{squares.matrix, {}, std::vector<double>(depth)};
  std::vector<double> values(depth);
  for (std::int64_t line = 0; line < operand.rows; ++line) {
    decode_line(gemm, side, line, values);
    double largest = 0x1p-300;
    double energy = 0x1p-600;
    for (const double value : values) {
      largest = std::max(largest, std::abs(value));
      energy += value * value;
    }
    const double per_unit = 1 / result.units.emplace_back(leading_bit(largest) / 64);
    for (std::int64_t k = 0; k < depth; ++k) {
      const double share = values[k] * values[k] / energy;
      result.weights[k] += share * share;
      const double square = std::max(values[k] * per_unit * (values[k] * per_unit), 0x1p-14);
      // The top bits of a normal double are e5m2's, but for the exponent's bias.
      const std::uint64_t code =
          ((std::bit_cast<std::uint64_t>(square) - 1) >> 50) + 1 - ((1023 - 15) << 2);
      squares.data[line * depth + k] = static_cast<std::byte>(values[k] != 0 ? code : 0);
    }
  }
  return result;
}

std::vector<double> Examiner::weights_along_k() const {
  std::vector<double> weights = a_.weights;
  for (std::size_t k = 0; k < weights.size(); ++k) weights[k] *= b_.weights[k];
  return weights;
}

WindowSums Examiner::sums(const Window& window) {
  WindowSums found{window, subject.accumulators(gemm, *gemm.plan, window),
                   subject.accumulators(gemm, nearest_.summation->plan, window),
                   subject.accumulators({&squares_plan_, a_.codes, b_.codes, nullptr, false, {}},
                                        squares_plan_, window)};
  found.nearest = subject.finish(found.modelled, window, *nearest_.ending);
  return found;
}

Output Examiner::output(const WindowSums& sums, std::int64_t i, std::int64_t j) const {
  const Ending& ending = *nearest_.ending;
  const std::int64_t row = sums.window.row(i);
  const std::int64_t column = sums.window.column(j);
  const std::int64_t index = i * sums.window.columns.count + j;
  const double result_scale = ending.constants.result_scale;
  const double scale =
      double{subject.row_scales[row]} * subject.column_scales[column] * result_scale;
  const double bias = subject.biases[column] * result_scale;
  const double sum = sums.exact[index];
  const double start = finite_part(gemm.start(row, column));
  const double norm = std::sqrt(double{sums.squares[index]}) * a_.units[row] * b_.units[column];
  // Below 2^-120, a unit's floor decides what it loses.
  const double size = std::sqrt(norm * norm + finite_part(sum * sum) + start * start) + 0x1p-120;
  const double modelled = sums.modelled[index] * scale;
  const std::uint32_t code = ending.out.code(row, column);
  const std::uint32_t nearest_code = sums.nearest.code(i, j);
  const double value = decode(code, ending.out.format);
  return {
      .value = value,
      .exact = sum * scale + bias,
      .nearest = code == nearest_code ? value : decode(nearest_code, ending.out.format),
      .modelled = (ending.bias_order == BiasOrder::after_cast ? cast(modelled) : modelled) + bias,
      .scale = scale,
      .bias = bias,
      .norm = norm * std::abs(scale),
      .size = size * std::abs(scale) + 0x1p-400,
      .is_match = code == nearest_code,
      .is_summable = std::isfinite(sum * scale + bias) && size < 0x1p125};
}

void decode_line(const Gemm& gemm, Side side, std::int64_t line, std::span<double> values) {
  const std::int64_t block = info(gemm.plan->inputs().recipe).block;
  const Format format = gemm.operand(side).format;
  double scale = 1;
  for (std::int64_t k = 0; k < std::ssize(values); ++k) {
    if (block != 0 && (k & (block - 1)) == 0) scale = gemm.block_scale(side, line, k);
    values[k] = finite_part(decode(gemm.code(side, line, k).value_or(0), format) * scale);
  }
}

}  // namespace mmaemu::detail
