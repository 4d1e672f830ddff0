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

/// How fp32 values lose their low 13 bits. cuBLAS rounds ties away from zero, and a unit cuts.
enum class Tf32Rounding { away, even, cut };

std::string_view name(Tf32Rounding rounding);
/// Throws UnknownNameError.
Tf32Rounding parse_tf32_rounding(std::string_view text);

struct OperandOptions {
  /// By default the tensor's own type if it has 8 or 16 bits, else e4m3. Quantising goes to e4m3.
  /// Integers of its width are its codes. Otherwise signed ones are values, and others are refused.
  std::optional<Format> format;
  Conversion conversion = Conversion::exact;
  std::string format_option = "format";  ///< how the caller sets `format`, for remedies
  /// Which scales quantising finds, and to which format by default. Its rows must then run along K.
  Recipe recipe = Recipe::tensorwise;
  bool in_tiles = false;  ///< for blockwise: one scale for each 128 x 128, as weights have
  /// With this, `conversion` takes values only as far as fp32, and this makes tf32 of them.
  std::optional<Tf32Rounding> tf32_rounding;
  /// For quantising: the whole tensor's scale, in place of the one that would be found.
  std::optional<float> static_scale;
  bool signed_are_values = false;      ///< even if they are as wide as `format`
  std::optional<Format> usual_format;  ///< in place of the recipe's, where `format` gives none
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

/// The only value of a tensor, rounded to fp32. Unsigned integers are refused.
float to_scale(const Tensor& tensor);

}  // namespace mmaemu
