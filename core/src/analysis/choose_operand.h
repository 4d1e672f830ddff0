// The steps of to_operand().
#pragma once

#include "mmaemu/error.h"
#include "mmaemu/operand.h"

namespace mmaemu::detail {

struct OperandChoice {
  Format format;
  bool assumed;
  bool is_view;  ///< the tensor already holds the codes, so to_operand() does not read it
};

/// What to_operand() will do. Throws InvalidArgumentError.
OperandChoice choose_operand(const Tensor& tensor, const OperandOptions& options);

/// Whether its bytes hold two codes each.
inline bool is_packed_fp4(const Tensor& tensor, std::optional<Format> format) {
  return tensor.type == ElementType::bits8 && format == Format::e2m1 && !tensor.is_unpacked;
}

/// Throws InvalidArgumentError, naming the tensor.
[[noreturn]] void refuse_tensor(const Tensor& tensor, const std::string& cause,
                                std::vector<Remedy> remedies = {});

/// "the value 0.1 at [0, 3]", with the index in the tensor's own shape.
std::string describe_value(const Tensor& tensor, std::int64_t row, std::int64_t column);

/// Sets the operand's codes, scales and original. Needs DefaultFloatMode.
void quantize(const Tensor& tensor, Format format, const OperandOptions& options, Operand& operand);

}  // namespace mmaemu::detail
