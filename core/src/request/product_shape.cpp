#include "request/product_shape.h"

#include <fmt/format.h>

#include <utility>

#include "operand/choose_operand.h"
#include "plan/target.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

void check_gemm_shapes(const Tensor& a, const Tensor& b, bool b_transposed, bool is_weight,
                       const GemmOptions& options, SpellOption spell) {
  if (a.shape.empty()) {
    refuse_tensor(a, "A is a single number; it must be [..., K]");
  }
  if (b.shape.empty() || b.shape.size() > 2) {
    refuse_tensor(
        b, fmt::format("B has the shape {}; it must be a matrix or a vector{}", shape_text(b.shape),
                       is_weight ? ". NAME[0] is the first matrix of a stack" : ""));
  }
  const std::int64_t b_k = b_transposed ? b.columns() : b.rows();
  if (a.columns() == b_k) return;
  const std::string cause =
      fmt::format("K differs: {} is {}, so K = {}, but {} is {}, read as {}, so K = {}", a.label,
                  shape_text(a.shape), a.columns(), b.label, shape_text(b.shape),
                  b_transposed ? "[N, K]" : "[K, N]", b_k);
  if (is_weight || b.shape.size() == 1 || a.columns() != (b_transposed ? b.rows() : b.columns())) {
    refuse_unequal_k(options, cause);
  }
  if (b_transposed) {
    refuse_unequal_k(options,
                     fmt::format("{}. Leave out {} if B is [K, N]", cause, spell("transpose_b")));
  }
  refuse_unequal_k(options, cause, {{"transpose_b", "", "if B is [N, K], as a layer's weight is"}});
}

}  // namespace

GemmShape gemm_shape(const Tensor& a, const Tensor& b, Orientation orientation,
                     const GemmOptions& options, SpellOption spell) {
  // A vector is one column of B, and is stored as a row.
  const bool b_transposed = orientation != Orientation::plain || b.shape.size() == 1;
  check_gemm_shapes(a, b, b_transposed, orientation == Orientation::weight, options, spell);
  const std::int64_t n = b_transposed ? b.rows() : b.columns();
  std::vector<std::int64_t> output(a.shape.begin(), a.shape.end() - 1);
  if (b.shape.size() == 2) output.push_back(n);
  return {{a.rows(), n, a.columns()}, b_transposed, output};
}

bool has_k_last(const Request& request, Side side) {
  return side == Side::a || request.transpose_b || request.b.rows_along_k ||
         request.b.elements.shape.size() == 1;
}

OperandOptions options_on(const Request& request, Side side) {
  return {.format = implied_format(request.operand(side), request.options.recipe,
                                   has_k_last(request, side)),
          .conversion = request.conversion,
          .format_option = side == Side::a ? "a_format" : "b_format",
          .in_tiles = side == Side::b};
}

Tensor as_if_dense(const Request& request, Side side) {
  const StoredOperand& operand = request.operand(side);
  if (side == Side::a ? operand.tables : operand.positions) {
    refuse_tensor(operand.elements, "only A can be sparse, and only B can have lookup tables");
  }
  Tensor tensor = operand.elements;
  const OperandOptions how = options_on(request, side);
  // Bytes with no format may be packed, so that comes before any complaint about K.
  if (!operand.tables && is_bit_pattern(tensor.type)) choose_operand(tensor, how);
  if (tensor.shape.empty()) return tensor;
  std::int64_t& k = has_k_last(request, side) ? tensor.shape.back() : tensor.shape.front();
  if (operand.tables && k % 24 != 0) {
    refuse_tensor(
        tensor,
        fmt::format("lookup-table B has 24 bytes for each 64 of K, and this has {} along K", k),
        {{"transpose_b", "", "if it is [N, 3K/8]"}});
  }
  const std::int64_t stored = std::exchange(k, depth_of(operand, how.format, k));
  if (k != stored) tensor.label += ", unpacked,";
  return tensor;
}

GemmShape product_shape(const Request& request, SpellOption spell) {
  if (request.offsets)
    refuse_tensor(*request.offsets, "offsets are for running a product whose B is [E, K, N]");
  const Orientation orientation = orientation_of(request.b.rows_along_k, request.transpose_b);
  const Tensor a = as_if_dense(request, Side::a);
  return gemm_shape(a, as_if_dense(request, Side::b), orientation, request.options, spell);
}

}  // namespace mmaemu::detail
