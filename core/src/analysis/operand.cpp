#include "mmaemu/operand.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/choose_operand.h"
#include "files/codecs.h"
#include "numerics/float_mode.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

using detail::refuse_tensor;

/// The format of raw bit patterns: the stated one, which must be as wide, or their default.
Format format_of_bits(const Tensor& tensor, const OperandOptions& options) {
  const int bytes = element_bytes(tensor.type);
  if (options.format && info(*options.format).bytes == bytes) return *options.format;
  if (bytes == 4) return Format::fp32;
  if (bytes == 1 && !options.format) return Format::e4m3;
  const std::string cause = fmt::format("integers of {} bits are raw bit patterns", 8 * bytes);
  if (options.format) {
    refuse_tensor(
        tensor,
        fmt::format("{}, which cannot be {}. To convert them, save them as floats, or as "
                    "safetensors, which records their type",
                    cause, name(*options.format)),
        {{options.format_option, "", "with the format that they are in, to use them as they are"}});
  }
  refuse_tensor(tensor, cause + ", and need a stated format",
                {{options.format_option, "bf16", "(or fp16)"}});
}

/// Bytes that are wider than the format are of another one.
void check_code_width(const Tensor& tensor, const Matrix& codes) {
  const std::uint64_t limit = 2 * std::uint64_t{info(codes.format).sign_bit()};
  for (std::int64_t row = 0; limit < 256 && row < codes.rows && codes.columns > 0; ++row) {
    for (std::int64_t column = 0; column < codes.columns; ++column) {
      if (codes.code(row, column) < limit) continue;
      refuse_tensor(
          tensor,
          fmt::format("the byte {} in row {} is no code of {}, which takes the low bits of a byte",
                      detail::hex(codes.code(row, column), codes.format), row, name(codes.format)));
    }
  }
}

void round(const Tensor& tensor, Format format, bool may_change, Operand& operand) {
  operand.codes = detail::build_matrix(
      format, tensor.rows(), tensor.columns(), [&](std::int64_t row, std::int64_t column) {
        const double value = tensor.value(row, column);
        if (std::isnan(value) && !info(format).has_nan()) {
          refuse_tensor(tensor, fmt::format("{} cannot hold {}", name(format),
                                            detail::describe_value(tensor, row, column)));
        }
        const std::uint32_t code = encode(value, format, Overflow::saturate);
        if (std::isnan(value) || decode(code, format) == value) return code;
        if (!may_change) {
          refuse_tensor(
              tensor,
              fmt::format("{} cannot hold {} (the nearest is {})", name(format),
                          detail::describe_value(tensor, row, column), decode(code, format)),
              {{"round", "", "to round to nearest even"},
               {"quantize", "", "to scale into the format's range first"}});
        }
        ++operand.changed;
        return code;
      });
  if (operand.changed > 0) operand.original = tensor;
}

}  // namespace

void detail::refuse_tensor(const Tensor& tensor, const std::string& cause,
                           std::vector<Remedy> remedies) {
  throw InvalidArgumentError(tensor.label.empty() ? cause : tensor.label + ": " + cause,
                             std::move(remedies));
}

std::string detail::describe_value(const Tensor& tensor, std::int64_t row, std::int64_t column) {
  const auto index = detail::unravel(row * tensor.columns() + column, tensor.shape);
  const double value = tensor.value(row, column);
  return fmt::format("the value {} at {}",
                     tensor.type == ElementType::fp32 ? fmt::to_string(static_cast<float>(value))
                                                      : fmt::to_string(value),
                     detail::shape_text(index));
}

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
  const bool is_narrow = own && info(*own).bytes == 1;
  const bool quantizing = options.conversion == Conversion::quantize;
  const bool keeps_own = is_narrow || (own && info(*own).bytes == 2 && !quantizing);
  const Format format =
      options.format.value_or(keeps_own ? *own : info(options.recipe).element_format);
  return {format, !options.format && (is_raw || !keeps_own),
          format == own && (is_raw || is_narrow || !quantizing) && !is_packed_fp4(tensor, format)};
}

Operand to_operand(const Tensor& tensor, const OperandOptions& options) {
  const detail::DefaultFloatMode float_mode;
  const auto [format, assumed, is_view] = detail::choose_operand(tensor, options);
  Operand operand;
  operand.format_assumed = assumed;
  if (is_view) {
    operand.codes = detail::view_of(tensor, format);
    if (format != Format::ue8m0 && tensor.data != nullptr) check_code_width(tensor, operand.codes);
  } else if (detail::is_packed_fp4(tensor, format)) {
    operand.codes = detail::view_of(detail::unpack_fp4(tensor), format);
  } else if (options.conversion == Conversion::quantize) {
    detail::quantize(tensor, format, options, operand);
  } else {
    round(tensor, format, options.conversion == Conversion::round, operand);
  }
  return operand;
}

float to_scale(const Tensor& tensor) {
  if (tensor.rows() != 1 || tensor.columns() != 1) {
    refuse_tensor(tensor, fmt::format("a scale is one number, but this has the shape {}",
                                      detail::shape_text(tensor.shape)));
  }
  if (tensor.type == ElementType::bits8 || tensor.type == ElementType::bits16) {
    refuse_tensor(tensor, "integers of 8 or 16 bits are raw bit patterns; save a scale as a float");
  }
  const detail::DefaultFloatMode float_mode;
  return std::bit_cast<float>(encode(tensor.value(0, 0), Format::fp32));
}

}  // namespace mmaemu
