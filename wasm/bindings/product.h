// A product's operands and options, read from a call.
#pragma once

#include "bindings/call.h"

namespace mmaemu::wasm {

/// With no tensor among them.
GemmOptions gemm_options(Call& call);
/// With the bias, and the scales of the options or else of the operands.
GemmOptions with_given_scales(Call& call, const GemmOptions& options, const Shape& sizes);
/// Both, for a call that has sizes in place of operands.
GemmOptions options_without_operands(Call& call);
Problem problem_of(Call& call);
std::string backend_of(Call& call);

void check_product_fits(const Shape& sizes, const Tensor& a, const Tensor& b, int out_bytes);

/// A and B stay in JavaScript until load_operands().
detail::ProductRequest product_request(Call& call);
void load_operands(const Call& call, detail::ProductRequest& request);
/// The outline of a product that fits in memory.
detail::PreparedProduct outline_of(const detail::ProductRequest& request);
/// With every operand's codes in the module.
detail::PreparedProduct read_product(Call& call);

}  // namespace mmaemu::wasm
