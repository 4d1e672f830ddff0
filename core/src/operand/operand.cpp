#include "mmaemu/operand.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "files/codecs.h"
#include "files/tensors.h"
#include "numerics/float_mode.h"
#include "numerics/tf32.h"
#include "operand/choose_operand.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

using detail::refuse_tensor;

constexpr std::array<std::string_view, 3> tf32_rounding_names{"away", "even", "cut"};

/// The format whose codes a tensor of integers holds; nothing if they are values.
std::optional<Format> format_of_integers(const Tensor& tensor, const OperandOptions& options) {
  const int bytes = element_bytes(tensor.type);
  const bool is_signed = is_signed_integer(tensor.type);
  if (is_signed && options.signed_are_values) return std::nullopt;
  if (options.format && info(*options.format).bytes == bytes) return options.format;
  if (is_signed) return std::nullopt;
  const std::string cause =
      fmt::format("unsigned integers of {} bits are raw bit patterns", 8 * bytes);
  if (options.format) {
    refuse_tensor(
        tensor,
        fmt::format("{}, which cannot be {}. To convert them, save them as floats, or as "
                    "safetensors, which records their type",
                    cause, name(*options.format)),
        {{options.format_option, "", "with the format that they are in, to use them as they are"}});
  }
  const char* fp8 = options.usual_format == Format::e4m3fnuz ? "e4m3fnuz" : "e4m3";
  const char* usual = bytes == 1 ? fp8 : bytes == 2 ? "bf16" : "tf32";
  refuse_tensor(
      tensor,
      (tensor.is_unpacked ? "NumPy does not record which of ml_dtypes' types it has, so its bytes "
                            "are raw bit patterns"
                          : cause) +
          ", and need a stated format",
      {{options.format_option, usual, "(or another) to state it; or save values as floats"}});
}

/// Bytes that are wider than the format are of another one.
void check_code_width(const Tensor& tensor, const Matrix& codes) {
  const std::uint64_t limit = 2 * std::uint64_t{info(codes.format).sign_bit()};
  for (std::int64_t row = 0; limit < 256 && row < codes.rows && codes.columns > 0; ++row) {
    std::uint8_t bits = 0;
    const auto* bytes = static_cast<const std::uint8_t*>(codes.data) + row * codes.row_stride;
    for (std::int64_t i = 0; i < codes.columns; ++i) bits |= bytes[i * codes.column_stride];
    for (std::int64_t column = 0; bits >= limit && column < codes.columns; ++column) {
      if (codes.code(row, column) < limit) continue;
      refuse_tensor(
          tensor,
          fmt::format("the byte {} in row {} is no code of {}, which takes the low bits of a byte",
                      detail::hex(codes.code(row, column), codes.format), row, name(codes.format)));
    }
  }
}

void round(const Tensor& tensor, Format format, bool may_change, Operand& operand) {
  operand.codes = detail::build_from(
      tensor, format, tensor.rows(), tensor.columns(), [&](std::int64_t row, std::int64_t column) {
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

void round_to_tf32(const Tensor& tensor, const OperandOptions& options, Tf32Rounding rounding,
                   Operand& operand) {
  OperandOptions to_fp32 = options;
  to_fp32.format = Format::fp32;
  const Matrix floats = to_operand(tensor, to_fp32).codes;
  operand.codes =
      detail::build_from(tensor, Format::tf32, floats.rows, floats.columns,
                         [&](std::int64_t row, std::int64_t column) {
                           const std::uint32_t code = detail::tf32_code(
                               floats.code(row, column), static_cast<unsigned>(rounding));
                           const double value = tensor.value(row, column);
                           if (!std::isnan(value) && std::bit_cast<float>(code) != value)
                             ++operand.changed;
                           return code;
                         });
  if (operand.changed > 0) operand.original = tensor;
}

}  // namespace

std::string_view name(Tf32Rounding rounding) {
  return tf32_rounding_names.at(static_cast<std::size_t>(rounding));
}

Tf32Rounding parse_tf32_rounding(std::string_view text) {
  return static_cast<Tf32Rounding>(
      detail::index_of_name("rounding to tf32", tf32_rounding_names, text));
}

void detail::refuse_unsigned(const Tensor& tensor, std::string_view what) {
  if (!is_bit_pattern(tensor.type)) return;
  refuse_tensor(tensor,
                fmt::format("unsigned integers could be values or raw bit patterns; save {} "
                            "as floats",
                            what));
}

void detail::refuse_tensor(const Tensor& tensor, const std::string& cause,
                           std::vector<Remedy> remedies) {
  refuse_subject(tensor.label, cause, std::move(remedies));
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
  const bool are_integers = is_bit_pattern(tensor.type) || is_signed_integer(tensor.type);
  const std::optional<Format> own =
      are_integers ? format_of_integers(tensor, options) : format_of(tensor.type);
  const bool is_raw = are_integers && own;
  const bool is_narrow = own && info(*own).bytes == 1;
  const bool quantizing = options.conversion == Conversion::quantize;
  const bool keeps_own = is_narrow || (own && info(*own).bytes == 2 && !quantizing);
  const Format format = options.format.value_or(
      keeps_own ? *own : options.usual_format.value_or(info(options.recipe).element_format));
  const bool is_packed = is_raw && is_packed_fp4(tensor, format);
  return {format, !options.format && !keeps_own,
          format == own && (is_raw || is_narrow || !quantizing) && !is_packed, is_raw};
}

Operand to_operand(const Tensor& tensor, const OperandOptions& options) {
  const detail::DefaultFloatMode float_mode;
  const auto [format, assumed, is_view, is_raw] = detail::choose_operand(tensor, options);
  Operand operand;
  operand.format_assumed = assumed;
  if (is_view) {
    operand.codes = detail::view_of(tensor, format);
    if (format != Format::ue8m0 && tensor.data != nullptr) check_code_width(tensor, operand.codes);
  } else if (is_raw) {
    operand.codes = detail::view_of(detail::unpack_fp4(tensor), format);
  } else if (options.conversion == Conversion::quantize) {
    detail::quantize(tensor, format, options, operand);
  } else if (format == Format::tf32 && options.tf32_rounding) {
    round_to_tf32(tensor, options, *options.tf32_rounding, operand);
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
  detail::refuse_unsigned(tensor, "a scale");
  if (detail::is_outline(tensor)) return 1;
  const detail::DefaultFloatMode float_mode;
  return std::bit_cast<float>(encode(tensor.value(0, 0), Format::fp32));
}

}  // namespace mmaemu
