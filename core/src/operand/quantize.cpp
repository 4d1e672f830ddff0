// A quantiser for each recipe. docs/recipes.md gives their rules.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "files/tensors.h"
#include "operand/choose_operand.h"
#include "operand/runs.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

double largest_of(Format format) { return decode(info(format).largest_code, format); }

/// Calls visit(first column, values) for each part of a run that shares a scale.
template <class Real, class Visit>
void for_each_block(std::int64_t first, std::span<const Real> run, std::int64_t width,
                    Visit visit) {
  for (std::int64_t done = 0; done < std::ssize(run); done += width)
    visit(first + done, run.subspan(done, std::min<std::int64_t>(width, std::ssize(run) - done)));
}

/// As integers, NaN is above Inf, and their maximum can be vectorised.
template <class Real>
Real largest_magnitude(std::span<const Real> values) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  Bits largest = 0;
  for (const Real value : values)
    largest =
        std::max<Bits>(largest, std::bit_cast<Bits>(value) & std::numeric_limits<Bits>::max());
  return std::bit_cast<Real>(largest);
}

/// Rounds quotients to floats and then to a format, saturating. A quotient by a float is never so
/// near a tie that rounding it first to a double matters, so either type of division will do.
class QuotientEncoder {
 public:
  explicit QuotientEncoder(const FormatInfo& format)
      : cast_{.bytes = static_cast<unsigned>(format.bytes),
              .fraction_bits = static_cast<unsigned>(format.fraction_bits),
              .exponent_bias = static_cast<unsigned>(format.bias()),
              .overflow_code = format.largest_code,
              .infinity_code = format.largest_code,
              .has_one_zero = format.is_fnuz},
        sign_bit_(format.sign_bit()) {}

  template <class Real>
  void operator()(std::span<const Real> values, double scale, std::byte* codes) const {
    if (scale == 0) {
      std::fill_n(codes, values.size() * cast_.bytes, std::byte{});
    } else if (cast_.bytes == 2) {
      write<std::uint16_t>(values, scale, codes);
    } else if (const auto narrow = static_cast<Real>(scale); narrow == scale) {
      write<std::uint8_t>(values, narrow, codes);
    } else {
      write<std::uint8_t>(values, scale, codes);
    }
  }

 private:
  template <class Code, class Real, class Scale>
  void write(std::span<const Real> values, Scale scale, std::byte* __restrict codes) const {
    const EpilogueConstants cast = cast_;
    const unsigned sign_bit = sign_bit_;
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      const unsigned bits = bits_of(static_cast<float>(values[i] / scale));
      const unsigned magnitude = narrow_output(float_of(bits & 0x7FFFFFFFU), cast);
      const unsigned sign = magnitude == 0 && cast.has_one_zero ? 0 : (0 - (bits >> 31)) & sign_bit;
      store(codes, i, static_cast<Code>(magnitude | sign));
    }
  }

  EpilogueConstants cast_;
  unsigned sign_bit_;
};

/// The largest magnitude of each rectangle that shares a scale.
class Amaxes {
 public:
  Amaxes(const Tensor& tensor, std::int64_t height, std::int64_t width)
      : rows(divide_up(tensor.rows(), height)),
        columns(divide_up(tensor.columns(), width)),
        values_(is_outline(tensor)
                    ? 0
                    : checked_bytes(rows, columns, sizeof(double)) / sizeof(double)) {
    (this->*(has_floats(tensor) ? &Amaxes::survey<float> : &Amaxes::survey<double>))(tensor, height,
                                                                                     width);
  }

  [[nodiscard]] double at(std::int64_t row, std::int64_t column) const {
    return values_.empty() ? 0 : values_[row * columns + column];
  }
  [[nodiscard]] double overall() const { return values_.empty() ? 0 : std::ranges::max(values_); }

  std::int64_t rows;
  std::int64_t columns;

 private:
  template <class Real>
  void survey(const Tensor& tensor, std::int64_t height, std::int64_t width) {
    for_each_run<Real>(tensor, [&](std::int64_t row, std::int64_t first,
                                   std::span<const Real> run) {
      for_each_block(first, run, width, [&](std::int64_t column, std::span<const Real> block) {
        const double largest = largest_magnitude(block);
        if (!std::isfinite(largest)) {
          column += std::ranges::find_if(block, [](Real value) { return !std::isfinite(value); }) -
                    block.begin();
          refuse_tensor(tensor, describe_value(tensor, row, column) +
                                    " is not finite, so no scale can quantise it");
        }
        double& amax = values_[row / height * columns + column / width];
        amax = std::max(amax, largest);
      });
    });
  }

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

  const NewMatrix codes =
      is_outline(tensor)
          ? NewMatrix{Matrix::row_major(nullptr, format, tensor.rows(), tensor.columns())}
          : allocate_matrix(format, tensor.rows(), tensor.columns());
  const QuotientEncoder write_codes(info(format));
  const std::int64_t bytes = info(format).bytes;
  const auto write_run = [&](std::int64_t row, std::int64_t first, auto run) {
    for_each_block(first, run, width, [&](std::int64_t column, auto block) {
      const double own = operand.scales ? operand.scales->value(row / height, column / width) : 1;
      write_codes(block, whole_scale * own,
                  codes.data + (row * codes.matrix.columns + column) * bytes);
    });
  };
  has_floats(tensor) ? for_each_run<float>(tensor, write_run)
                     : for_each_run<double>(tensor, write_run);
  operand.codes = codes.matrix;
  operand.original = tensor;
}

}  // namespace mmaemu::detail
