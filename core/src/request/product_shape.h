// A product's sizes, from the shapes of a user's tensors. Nothing here reads an element.
#pragma once

#include "request/request.h"

namespace mmaemu::detail {

struct GemmShape {
  Shape sizes;
  bool b_transposed;                 ///< B is stored as [N, K]
  std::vector<std::int64_t> output;  ///< with A's leading dimensions
};

/// B is [K, N], or [N, K]: because an option says so, or as a weight with scales always is.
enum class Orientation { plain, transposed, weight };

constexpr Orientation orientation_of(bool rows_along_k, bool transpose_b) {
  if (rows_along_k) return Orientation::weight;
  return transpose_b ? Orientation::transposed : Orientation::plain;
}

/// For a [..., K] and b [K, N], [N, K] or [K].
GemmShape gemm_shape(const Tensor& a, const Tensor& b, Orientation orientation,
                     const GemmOptions& options, SpellOption spell);

/// The same for a request, whose operands may be packed or compressed.
GemmShape product_shape(const Request& request, SpellOption spell);

/// A or B, with the shape that it would have as one code in each element.
Tensor as_if_dense(const Request& request, Side side);

/// Whether an operand is stored with K as its last dimension.
bool has_k_last(const Request& request, Side side);

/// How an operand becomes codes, with no recipe yet.
OperandOptions options_on(const Request& request, Side side);

}  // namespace mmaemu::detail
