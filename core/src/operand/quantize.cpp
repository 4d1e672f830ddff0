// A quantiser for each recipe. docs/recipes.md gives their rules.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "files/tensors.h"
#include "operand/choose_operand.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

double largest_of(Format format) { return decode(info(format).largest_code, format); }

/// The largest magnitude of each rectangle that shares a scale.
class Amaxes {
 public:
  Amaxes(const Tensor& tensor, std::int64_t height, std::int64_t width)
      : rows(divide_up(tensor.rows(), height)),
        columns(divide_up(tensor.columns(), width)),
        values_(is_outline(tensor)
                    ? 0
                    : checked_bytes(rows, columns, sizeof(double)) / sizeof(double)) {
    const std::int64_t tensor_rows = values_.empty() ? 0 : tensor.rows();
    for (std::int64_t row = 0; row < tensor_rows; ++row) {
      for (std::int64_t column = 0; column < tensor.columns(); ++column) {
        const double value = std::abs(tensor.value(row, column));
        if (!std::isfinite(value)) {
          refuse_tensor(tensor, describe_value(tensor, row, column) +
                                    " is not finite, so no scale can quantise it");
        }
        double& amax = values_[row / height * columns + column / width];
        amax = std::max(amax, value);
        allow_interruption(row * tensor.columns() + column);
      }
    }
  }

  [[nodiscard]] double at(std::int64_t row, std::int64_t column) const {
    return values_.empty() ? 0 : values_[row * columns + column];
  }
  [[nodiscard]] double overall() const { return values_.empty() ? 0 : std::ranges::max(values_); }

  std::int64_t rows;
  std::int64_t columns;

 private:
  std::vector<double> values_;
};

/// rn(amax / target), or 1 for zeros. Where that underflows, one part of a tensor can take the
/// least scale, but the whole of it is refused.
float fp32_scale(const Tensor& tensor, double amax, double target, Format format, bool is_whole) {
  if (amax == 0) return 1;
  const auto scale = std::bit_cast<float>(encode(amax / target, Format::fp32));
  if ((scale == 0 && is_whole) || std::isinf(scale)) {
    refuse_tensor(tensor, fmt::format("no fp32 scale maps its largest magnitude, {}, onto {}", amax,
                                      name(format)));
  }
  return std::max(scale, std::numeric_limits<float>::denorm_min());
}

/// The least power of two with which nothing saturates.
std::uint32_t power_scale(const Tensor& tensor, double amax, Format format) {
  if (amax == 0) return encode(1, Format::ue8m0);
  int exponent = std::ilogb(amax) - std::ilogb(largest_of(format));
  if (std::ldexp(largest_of(format), exponent) < amax) ++exponent;
  if (exponent > 127)
    refuse_tensor(tensor,
                  fmt::format("no ue8m0 scale maps the magnitude {} onto {}", amax, name(format)));
  return std::max(exponent + 127, 0);
}

}  // namespace

void quantize(const Tensor& tensor, Format format, const OperandOptions& options,
              Operand& operand) {
  if (info(format).exponent_bits == info(Format::fp32).exponent_bits) {
    refuse_tensor(
        tensor, fmt::format("scaled to the range of {}, its products would overflow", name(format)),
        {{"round", "", "in place of quantising"}});
  }
  const RecipeInfo& rule = info(options.recipe);
  const bool is_whole = rule.recipe == Recipe::tensorwise;
  const bool in_tiles = options.in_tiles && rule.stage == ScaleStage::chain;
  const std::int64_t height = is_whole ? max_dimension : in_tiles ? lines_in_scale_tile : 1;
  const std::int64_t width = rule.block != 0 ? rule.block : max_dimension;
  const Amaxes amaxes(tensor, height, width);
  const double largest = largest_of(format);

  const std::optional<float> given = options.static_scale;
  if (given && !(*given > 0 && std::isfinite(*given)))
    refuse_tensor(tensor,
                  fmt::format("a static scale must be positive and finite, not {}", *given));
  if (given && rule.scale_format == Format::ue8m0)
    refuse_tensor(tensor, fmt::format("the recipe {} has no static scale", rule.name));
  // NVFP4's block scales are themselves quantised, by one for the whole tensor.
  if (is_whole || rule.recipe == Recipe::nvfp4) {
    const double target = largest * (is_whole ? 1 : largest_of(Format::e4m3));
    operand.scale = given ? *given : fp32_scale(tensor, amaxes.overall(), target, format, true);
  }
  const double whole_scale = operand.scale.value_or(1);
  if (!is_whole) {
    operand.scales = build_from(
        tensor, rule.scale_format, amaxes.rows, rule.block != 0 ? amaxes.columns : 1,
        [&](std::int64_t row, std::int64_t block) {
          const double amax = amaxes.at(row, block);
          if (rule.scale_format == Format::ue8m0) return power_scale(tensor, amax, format);
          if (rule.scale_format == Format::e4m3)
            return encode(amax / (largest * whole_scale), Format::e4m3, Overflow::saturate);
          return std::bit_cast<std::uint32_t>(
              given ? *given : fp32_scale(tensor, amax, largest, format, false));
        });
  }

  double scale = whole_scale;
  operand.codes = build_from(
      tensor, format, tensor.rows(), tensor.columns(), [&](std::int64_t row, std::int64_t column) {
        if (operand.scales && column % width == 0)
          scale = whole_scale * operand.scales->value(row / height, column / width);
        // A quotient by a float is never so near a tie that rounding it first to a double matters.
        const double quotient = scale != 0 ? tensor.value(row, column) / scale : 0;
        const double most = std::numeric_limits<float>::max();
        return encode(static_cast<float>(std::clamp(quotient, -most, most)), format,
                      Overflow::saturate);
      });
  operand.original = tensor;
}

}  // namespace mmaemu::detail
