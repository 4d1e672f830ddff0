// From a user's tensors to a GEMM's operands and options. Every front end's products come this way.
#pragma once

#include "plan/parts.h"
#include "request/product_shape.h"

namespace mmaemu::detail {

struct PreparedProduct {
  GemmShape shape;
  Input a;  ///< its operand is [M, K]
  Input b;  ///< its operand is [K, N], however it was stored
  GemmOptions options;
  DeviceScales device_scales;
  bool is_outline = false;  ///< A or B is still to be read

  [[nodiscard]] Problem problem() const {
    return {shape.sizes.m, shape.sizes.n, shape.sizes.k, a.operand.codes.format,
            b.operand.codes.format};
  }
};

/// `remote.load` is called for each tensor whose elements are read.
PreparedProduct prepare_product(const Request& request, SpellOption spell,
                                const Remote& remote = {});

/// The same without reading A or B, so that a refusal can come before that work. It has the plan of
/// the whole, but for the values of any scales that quantising is to find.
PreparedProduct outline_product(const Request& request, SpellOption spell,
                                const Remote& remote = {});

/// The outline's plan for the product itself, now that quantising has found its scales.
inline Plan plan_for(const PreparedProduct& product, const Plan& outlined) {
  return part_for_call(outlined, product.problem(), product.options);
}

/// It has no output, and borrows from the request's tensors and from the plan.
Gemm bind_prepared(const PreparedProduct& product, const Plan& plan);

/// For planning with no operands: the request's options, with its scales and its bias.
GemmOptions options_without_operands(const Request& request, const Shape& sizes);

/// As torch._scaled_mm takes them: a [M, K], and b [N, K] to be transposed. The others are named as
/// their options are. `recipe` is the plan's. They borrow from the product.
std::vector<NamedMatrix> operands_to_save(const PreparedProduct& product, Recipe recipe);

}  // namespace mmaemu::detail
