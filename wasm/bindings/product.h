// A product's operands and options, read from a call.
#pragma once

#include "bindings/call.h"

namespace mmaemu::wasm {

/// With no tensor among them.
GemmOptions gemm_options(Call& call);
/// With the bias, and the scales of the options or else of the operands.
GemmOptions with_given_scales(Call& call, const GemmOptions& options);
/// Both, for a call that has sizes in place of operands.
GemmOptions options_without_operands(Call& call);
Problem problem_of(Call& call);
std::string backend_of(Call& call);

void check_product_fits(const Shape& sizes, const Tensor& a, const Tensor& b, int out_bytes);

/// A and B stay in JavaScript until load_operands().
detail::ProductRequest product_request(Call& call);
void load_operands(const Call& call, detail::ProductRequest& request);
/// Without `with_codes`, an operand that already holds its codes stays in JavaScript.
detail::PreparedProduct read_product(Call& call, bool with_codes);

}  // namespace mmaemu::wasm
