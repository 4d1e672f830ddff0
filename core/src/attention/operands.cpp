// What attention's operands must be.
#include <fmt/format.h>

#include <cmath>

#include "attention/rows.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

/// Signed, since every vector unit has the maximum of such.
template <class Code>
std::uint32_t largest_magnitude(const Matrix& matrix) {
  constexpr Code mask = std::numeric_limits<Code>::max();
  Code largest = 0;
  const auto scan = [&](std::int64_t first, std::int64_t count, std::int64_t step) {
    for (std::int64_t i = 0; i < count; ++i)
      largest =
          std::max(largest, static_cast<Code>(load<Code>(matrix.data, first + i * step) & mask));
  };
  if (matrix.column_stride == 1 && matrix.row_stride == matrix.columns) {
    scan(0, size_of(matrix), 1);
  } else {
    for (std::int64_t row = 0; row < matrix.rows; ++row)
      scan(row * matrix.row_stride, matrix.columns, matrix.column_stride);
  }
  return largest;
}

/// Returns its largest magnitude. `length` is that of a head.
double check_operand(const char* label, const Matrix& matrix, const AttentionProblem& problem,
                     std::int64_t heads, std::int64_t length) {
  check_matrix(label, matrix, problem.format, "[batch * heads * length, size]",
               problem.batch * heads * length, problem.size);
  const std::uint32_t largest = is_fp8(matrix.format) ? largest_magnitude<std::int8_t>(matrix)
                                                      : largest_magnitude<std::int16_t>(matrix);
  if (largest <= info(matrix.format).largest_code) return decode(largest, matrix.format);
  std::int64_t index = 0;
  while (std::isfinite(matrix.value(index / problem.size, index % problem.size))) ++index;
  const std::array shape{problem.batch, heads, length, problem.size};
  const std::vector<std::int64_t> place = unravel(index, shape);
  throw UnsupportedFeatureError(fmt::format(
      "{} has {} in batch {}, head {}, token {}, column {}; attention with non-finite operands is "
      "not modelled",
      label, std::isnan(matrix.value(index / problem.size, index % problem.size)) ? "NaN" : "Inf",
      place[0], place[1], place[2], place[3]));
}

}  // namespace

void check_descales(const char* label, const std::vector<float>& descales,
                    const AttentionProblem& problem) {
  if (descales.empty()) return;
  if (!is_fp8(problem.format)) {
    throw InvalidArgumentError(fmt::format(
        "{} has a descale, which goes only with FP8, and it is {}", label, name(problem.format)));
  }
  const std::int64_t count = std::ssize(descales);
  if (count != 1 && count != problem.kv_heads && count != problem.batch * problem.kv_heads) {
    throw InvalidArgumentError(
        fmt::format("{} has {} descales; give one, or [{}] or [{}, {}] for the heads of K and V",
                    label, count, problem.kv_heads, problem.batch, problem.kv_heads));
  }
  for (const float each : descales) {
    if (!(std::isfinite(each) && each > 0))
      throw InvalidArgumentError(
          fmt::format("{} has the descale {}, which must be finite and above 0", label, each));
  }
}

void check_operands(const AttentionPlan& plan, const AttentionOperands& operands) {
  const DefaultFloatMode float_mode;
  const AttentionProblem& problem = plan.problem();
  check_descales("Q", operands.q_descale, problem);
  check_descales("K", operands.k_descale, problem);
  check_descales("V", operands.v_descale, problem);
  const double q = check_operand("Q", operands.q, problem, problem.heads, problem.queries);
  const double k = check_operand("K", operands.k, problem, problem.kv_heads, problem.keys);
  check_operand("V", operands.v, problem, problem.kv_heads, problem.keys);
  if (q * k * static_cast<double>(problem.size) < 0x1p127) return;
  throw UnsupportedFeatureError(
      fmt::format("Q reaches {:.3g} and K {:.3g}, so a score could overflow; attention with NaN or "
                  "Inf is not modelled",
                  q, k));
}

}  // namespace mmaemu::detail
