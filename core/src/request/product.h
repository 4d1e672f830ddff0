// From a user's tensors to a GEMM's operands and options.
#pragma once

#include <functional>

#include "mmaemu/identify.h"
#include "request/request.h"
#include "request/stored.h"

namespace mmaemu::detail {

struct ProductRequest {
  StoredOperand a;  ///< [..., K]
  StoredOperand b;  ///< [K, N], [N, K] or [K]
  std::optional<Tensor> bias;
  std::optional<Tensor> c;
  bool transpose_b = false;
  Conversion conversion = Conversion::exact;
  bool prune = false;
  /// Its sparse_a and lookup_b have a dense operand compressed. Its extras and its operands' scales
  /// are not read.
  GemmOptions options;
};

/// Reads no element, and sees through packing and compression.
GemmShape product_shape(const ProductRequest& request, SpellOption spell);

struct PreparedProduct {
  GemmShape shape;
  Input a;  ///< its operand is [M, K]
  Input b;  ///< its operand is [K, N], however it was stored
  GemmOptions options;

  [[nodiscard]] Problem problem() const {
    return {shape.sizes.m, shape.sizes.n, shape.sizes.k, a.operand.codes.format,
            b.operand.codes.format};
  }
};

/// Gives elements to a tensor that has none yet. It is not called for A or B if their codes are
/// used as they are.
using LoadTensor = std::function<Tensor(const Tensor&)>;

PreparedProduct prepare_product(const ProductRequest& request, SpellOption spell,
                                const LoadTensor& load = {});

/// For planning with no operands: of these two, only the scales are read.
GemmOptions with_epilogue_inputs(GemmOptions options, const StoredOperand& a,
                                 const StoredOperand& b, const std::optional<Tensor>& bias);

struct IdentifyRecord {
  PreparedProduct product;
  Input out;
  Identification result;
};

/// B's orientation follows from the shapes, where they decide it. `format` is the output's, if it
/// is stated.
IdentifyRecord run_identify(ProductRequest request, const Tensor& out, std::optional<Format> format,
                            IdentifyOptions search, SpellOption spell);

}  // namespace mmaemu::detail
