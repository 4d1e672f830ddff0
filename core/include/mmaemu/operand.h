// From a file's tensor to the codes of a format. No value is rounded unless the caller says so.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "mmaemu/matrix.h"
#include "mmaemu/tensor.h"

namespace mmaemu {

enum class Conversion {
  exact,     ///< a value that the format cannot hold is an error
  round,     ///< to nearest even, saturating
  quantize,  ///< divided by amax / the largest finite value, then rounded; FP8 codes stay as they
             ///< are
};

struct OperandOptions {
  /// By default the tensor's own type if it has 8 or 16 bits, else e4m3. Quantising goes to e4m3.
  std::optional<Format> format;
  Conversion conversion = Conversion::exact;
  std::string format_option = "format";  ///< how the caller sets `format`, for remedies
};

struct Operand {
  Matrix codes;
  bool format_assumed = false;     ///< neither the caller nor the tensor gave the format
  std::int64_t changed = 0;        ///< values that rounding changed
  std::optional<float> scale;      ///< if quantised: a value is about its code times this
  std::optional<Tensor> original;  ///< if rounded or quantised

  [[nodiscard]] Operand transposed() const;
};

/// Shares the tensor's memory if that already holds the codes. Throws InvalidArgumentError.
Operand to_operand(const Tensor& tensor, const OperandOptions& options = {});

/// The only value of a tensor, rounded to fp32.
float to_scale(const Tensor& tensor);

}  // namespace mmaemu
