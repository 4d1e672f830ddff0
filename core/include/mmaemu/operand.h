// From a file's tensor to the codes of a format. No value is rounded unless the caller says so.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "mmaemu/recipe.h"
#include "mmaemu/tensor.h"

namespace mmaemu {

enum class Conversion {
  exact,     ///< a value that the format cannot hold is an error
  round,     ///< to nearest even, saturating
  quantize,  ///< divided by amax / the largest finite value, then rounded; codes of up to 8 bits
             ///< stay as they are
};

struct OperandOptions {
  /// By default the tensor's own type if it has 8 or 16 bits, else e4m3. Quantising goes to e4m3.
  std::optional<Format> format;
  Conversion conversion = Conversion::exact;
  std::string format_option = "format";  ///< how the caller sets `format`, for remedies
  /// Which scales quantising finds, and to which format by default. Its rows must then run along K.
  Recipe recipe = Recipe::tensorwise;
  bool in_tiles = false;  ///< for blockwise: one scale for each 128 x 128, as weights have
};

struct Operand {
  Matrix codes;
  bool format_assumed = false;     ///< neither the caller nor the tensor gave the format
  std::int64_t changed = 0;        ///< values that rounding changed
  std::optional<float> scale;      ///< if quantised: a value is about its code times this
  std::optional<Tensor> original;  ///< if rounded or quantised
  /// If quantised by a recipe: [rows, 1], or [rows or tiles, blocks]. Transposing leaves them as
  /// they are.
  std::optional<Matrix> scales;

  [[nodiscard]] Operand transposed() const;
};

/// Shares the tensor's memory if that already holds the codes. Raw bytes of e2m1 are two codes
/// each, the first in the low bits. Throws InvalidArgumentError.
Operand to_operand(const Tensor& tensor, const OperandOptions& options = {});

/// The only value of a tensor, rounded to fp32.
float to_scale(const Tensor& tensor);

}  // namespace mmaemu
