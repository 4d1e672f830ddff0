// The steps of to_operand().
#pragma once

#include "mmaemu/error.h"
#include "mmaemu/operand.h"

namespace mmaemu::detail {

struct OperandChoice {
  Format format;
  bool assumed;
  bool is_view;  ///< the tensor already holds the codes, so to_operand() does not read it
  bool is_raw;   ///< its integers are codes
};

/// What to_operand() will do. Throws InvalidArgumentError.
OperandChoice choose_operand(const Tensor& tensor, const OperandOptions& options);

inline bool holds_bytes(const Tensor& tensor) {
  return tensor.type == ElementType::bits8 || tensor.type == ElementType::int8;
}

/// Whether its bytes hold two codes each.
inline bool is_packed_fp4(const Tensor& tensor, std::optional<Format> format) {
  return holds_bytes(tensor) && format == Format::e2m1 && !tensor.is_unpacked;
}

/// Throws InvalidArgumentError, naming the tensor.
[[noreturn]] void refuse_tensor(const Tensor& tensor, const std::string& cause,
                                std::vector<Remedy> remedies = {});

/// For what is never given as codes. `what` is "a scale", or the like.
void refuse_unsigned(const Tensor& tensor, std::string_view what);

/// "the value 0.1 at [0, 3]", with the index in the tensor's own shape.
std::string describe_value(const Tensor& tensor, std::int64_t row, std::int64_t column);

/// Sets the operand's codes, scales and original. Needs DefaultFloatMode.
void quantize(const Tensor& tensor, Format format, const OperandOptions& options, Operand& operand);

}  // namespace mmaemu::detail
