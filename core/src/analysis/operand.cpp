#include "mmaemu/operand.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "analysis/choose_operand.h"
#include "mmaemu/error.h"
#include "numerics/float_mode.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

[[noreturn]] void refuse(const Tensor& tensor, const std::string& cause,
                         std::vector<Remedy> remedies = {}) {
  throw InvalidArgumentError(tensor.label.empty() ? cause : tensor.label + ": " + cause,
                             std::move(remedies));
}

/// "the value 0.1 at [0, 3]", with the index in the tensor's own shape.
std::string describe(const Tensor& tensor, std::int64_t row, std::int64_t column) {
  const auto index = detail::unravel(row * tensor.columns() + column, tensor.shape);
  const double value = tensor.value(row, column);
  return fmt::format("the value {} at {}",
                     tensor.type == ElementType::fp32 ? fmt::to_string(static_cast<float>(value))
                                                      : fmt::to_string(value),
                     detail::shape_text(index));
}

float to_fp32(double value) { return std::bit_cast<float>(encode(value, Format::fp32)); }

Matrix view(const Tensor& tensor, Format format) {
  const std::int64_t rows = tensor.rows();
  const std::int64_t columns = tensor.columns();
  if (tensor.column_major) return {tensor.data, format, rows, columns, 1, rows, tensor.owner};
  return {tensor.data, format, rows, columns, columns, 1, tensor.owner};
}

/// The format of raw bit patterns: the stated one, which must be as wide, or their default.
Format format_of_bits(const Tensor& tensor, const OperandOptions& options) {
  const int bytes = element_bytes(tensor.type);
  if (options.format && info(*options.format).bytes == bytes) return *options.format;
  if (bytes == 4) return Format::fp32;
  if (bytes == 1 && !options.format) return Format::e4m3;
  const std::string cause = fmt::format("integers of {} bits are raw bit patterns", 8 * bytes);
  if (options.format) {
    refuse(
        tensor,
        fmt::format("{}, which cannot be {}. To convert them, save them as floats, or as "
                    "safetensors, which records their type",
                    cause, name(*options.format)),
        {{options.format_option, "", "with the format that they are in, to use them as they are"}});
  }
  refuse(tensor, cause + ", and need a stated format",
         {{options.format_option, "bf16", "(or fp16)"}});
}

/// A matrix of code_of(value, row, column).
template <class CodeOf>
Matrix convert(const Tensor& tensor, Format format, CodeOf code_of) {
  return detail::build_matrix(format, tensor.rows(), tensor.columns(),
                              [&](std::int64_t row, std::int64_t column) {
                                return code_of(tensor.value(row, column), row, column);
                              });
}

float quantizing_scale(const Tensor& tensor, Format format) {
  if (info(format).exponent_bits == info(Format::fp32).exponent_bits) {
    refuse(tensor,
           fmt::format("scaled to the range of {}, its products would overflow", name(format)),
           {{"round", "", "in place of quantising"}});
  }
  double largest = 0;
  const std::int64_t rows = tensor.columns() > 0 ? tensor.rows() : 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < tensor.columns(); ++column) {
      const double value = tensor.value(row, column);
      if (!std::isfinite(value)) {
        refuse(tensor,
               describe(tensor, row, column) + " is not finite, so no scale can quantise it");
      }
      largest = std::max(largest, std::abs(value));
    }
  }
  if (largest == 0) return 1;
  const float scale = to_fp32(largest / decode(info(format).largest_code, format));
  if (scale == 0 || std::isinf(scale)) {
    refuse(tensor, fmt::format("no fp32 scale maps its largest magnitude, {}, onto {}", largest,
                               name(format)));
  }
  return scale;
}

void quantize(const Tensor& tensor, Format format, Operand& operand) {
  const double scale = quantizing_scale(tensor, format);
  // A quotient by a float is never so near a tie that rounding it first to a double matters.
  operand.codes = convert(tensor, format, [&](double value, std::int64_t, std::int64_t) {
    const double largest = std::numeric_limits<float>::max();
    return encode(static_cast<float>(std::clamp(value / scale, -largest, largest)), format,
                  Overflow::saturate);
  });
  operand.scale = static_cast<float>(scale);
  operand.original = tensor;
}

void round(const Tensor& tensor, Format format, bool may_change, Operand& operand) {
  operand.codes = convert(tensor, format, [&](double value, std::int64_t row, std::int64_t column) {
    const std::uint32_t code = encode(value, format, Overflow::saturate);
    if (std::isnan(value) || decode(code, format) == value) return code;
    if (!may_change) {
      refuse(tensor,
             fmt::format("{} cannot hold {} (the nearest is {})", name(format),
                         describe(tensor, row, column), decode(code, format)),
             {{"round", "", "to round to nearest even"},
              {"quantize", "", "to scale into the format's range first"}});
    }
    ++operand.changed;
    return code;
  });
  if (operand.changed > 0) operand.original = tensor;
}

}  // namespace

Operand Operand::transposed() const {
  Operand result = *this;
  result.codes = codes.transposed();
  if (original) result.original = original->transposed();
  return result;
}

detail::OperandChoice detail::choose_operand(const Tensor& tensor, const OperandOptions& options) {
  const bool is_raw = is_bit_pattern(tensor.type);
  const std::optional<Format> own =
      is_raw ? format_of_bits(tensor, options) : format_of(tensor.type);
  const bool is_fp8 = own && info(*own).bytes == 1;
  const bool quantizing = options.conversion == Conversion::quantize;
  const bool keeps_own = is_fp8 || (own && info(*own).bytes == 2 && !quantizing);
  const Format format = options.format.value_or(keeps_own ? *own : Format::e4m3);
  return {format, !options.format && (is_raw || !keeps_own),
          format == own && (is_raw || is_fp8 || !quantizing)};
}

Operand to_operand(const Tensor& tensor, const OperandOptions& options) {
  const detail::DefaultFloatMode float_mode;
  const auto [format, assumed, is_view] = detail::choose_operand(tensor, options);
  Operand operand;
  operand.format_assumed = assumed;
  if (is_view) {
    operand.codes = view(tensor, format);
  } else if (options.conversion == Conversion::quantize) {
    quantize(tensor, format, operand);
  } else {
    round(tensor, format, options.conversion == Conversion::round, operand);
  }
  return operand;
}

float to_scale(const Tensor& tensor) {
  if (tensor.rows() != 1 || tensor.columns() != 1) {
    refuse(tensor, fmt::format("a scale is one number, but this has the shape {}",
                               detail::shape_text(tensor.shape)));
  }
  if (tensor.type == ElementType::bits8 || tensor.type == ElementType::bits16) {
    refuse(tensor, "integers of 8 or 16 bits are raw bit patterns; save a scale as a float");
  }
  const detail::DefaultFloatMode float_mode;
  return to_fp32(tensor.value(0, 0));
}

}  // namespace mmaemu
