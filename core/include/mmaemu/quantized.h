// An operand together with its scales, as a quantiser gives it and a checkpoint stores it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/files.h"
#include "mmaemu/plan.h"

namespace mmaemu {

/// Its rows run along K, so B is [N, K], as a layer's weight is.
struct Quantized {
  Matrix codes;  ///< with positions or tables, in the form that compressed.h describes
  Recipe recipe = Recipe::tensorwise;
  std::optional<float> scale;
  std::optional<Matrix> line_scales;   ///< one for each row
  std::optional<Matrix> block_scales;  ///< [rows or tiles, blocks of K]
  std::optional<Matrix> positions;
  std::optional<Matrix> tables;
  /// Of a checkpoint's weight: the static scale with which its layer's input is quantised.
  std::optional<float> input_scale;
  std::optional<Matrix> input_scales;  ///< in its place, one for each matrix of a stack
};

struct QuantizeOptions {
  std::optional<Format> format;  ///< by default the recipe's
  Recipe recipe = Recipe::tensorwise;
  bool in_tiles = false;       ///< for blockwise: one scale for each 128 x 128, as weights have
  std::optional<float> scale;  ///< a static one, in place of those that would be found
};

/// All of these throw InvalidArgumentError.
Quantized quantize(const Tensor& values, const QuantizeOptions& options = {});

/// As 2:4 sparse A, with the two largest magnitudes of each four.
Quantized pruned(Quantized a);
/// As lookup-table B.
Quantized packed_for_lookup(Quantized b);

/// [rows, K], with any compression undone.
Matrix dense_codes(const Quantized& operand);

/// Each element times its scales, in fp64: [rows, K].
Tensor dequantize(const Quantized& operand);

/// The options for scaled_mm(a.codes, b.codes.transposed(), ...). A recipe among them stays.
GemmOptions with_scales(GemmOptions options, const Quantized& a, const Quantized& b);

/// For write_tensors(), under the names that load_quantized() reads. `shape` gives the leading
/// dimensions of the codes, if they are not a matrix.
std::vector<NamedMatrix> checkpoint_tensors(const Quantized& operand, const std::string& name,
                                            std::vector<std::int64_t> shape = {});

}  // namespace mmaemu
