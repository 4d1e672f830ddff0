#pragma once

#include "mmaemu/operand.h"

namespace mmaemu::detail {

struct OperandChoice {
  Format format;
  bool assumed;
  bool is_view;  ///< the tensor already holds the codes, so to_operand() does not read it
};

/// What to_operand() will do. Throws InvalidArgumentError.
OperandChoice choose_operand(const Tensor& tensor, const OperandOptions& options);

}  // namespace mmaemu::detail
