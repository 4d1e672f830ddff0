// From a user's tensors to a GEMM's operands and options. Every front end's products come this way.
#pragma once

#include "request/request.h"
#include "request/scales.h"

namespace mmaemu::detail {

struct ProductRequest {
  StoredOperand a;  ///< [..., K]
  StoredOperand b;  ///< [K, N], [N, K] or [K]
  std::optional<Tensor> bias;
  std::optional<Tensor> c;
  bool transpose_b = false;
  Conversion conversion = Conversion::exact;
  bool prune = false;
  /// Its sparse_a and lookup_b have a dense operand compressed. Its extras and scales are not read.
  GemmOptions options;
  std::array<std::optional<GivenScale>, 2> scales;  ///< of A and B
  std::optional<Tensor> scale_result;
  std::optional<Tf32Rounding> tf32_rounding;  ///< by default away
  bool are_codes_checked = false;             ///< no byte of A or B is wider than its format
};

/// Reads no element, and sees through packing and compression.
GemmShape product_shape(const ProductRequest& request, SpellOption spell);

/// A or B, with the shape that it would have as one code in each element.
Tensor as_if_dense(const ProductRequest& request, Side side);

struct PreparedProduct {
  GemmShape shape;
  Input a;  ///< its operand is [M, K]
  Input b;  ///< its operand is [K, N], however it was stored
  GemmOptions options;
  bool is_outline = false;  ///< A or B is still to be read

  [[nodiscard]] Problem problem() const {
    return {shape.sizes.m, shape.sizes.n, shape.sizes.k, a.operand.codes.format,
            b.operand.codes.format};
  }
};

/// `load` is called for each tensor whose elements are read.
PreparedProduct prepare_product(const ProductRequest& request, SpellOption spell,
                                const LoadTensor& load = {});

/// The same without reading A or B, so that a refusal can come before that work. It has the plan of
/// the whole, but for the values of any scales that quantising is to find.
PreparedProduct outline_product(const ProductRequest& request, SpellOption spell,
                                const LoadTensor& load = {});

/// For planning with no operands: the request's options, with its scales and its bias.
GemmOptions options_without_operands(const ProductRequest& request, const Shape& sizes);

/// As torch._scaled_mm takes them: a [M, K], and b [N, K] to be transposed. The others are named as
/// their options are. `recipe` is the plan's. They borrow from the product.
std::vector<NamedMatrix> operands_to_save(const PreparedProduct& product, Recipe recipe);

}  // namespace mmaemu::detail
