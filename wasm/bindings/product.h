// A product, read from a call and planned.
#pragma once

#include "bindings/call.h"

namespace mmaemu::wasm {

void check_product_fits(const Shape& sizes, const Tensor& a, const Tensor& b, int out_bytes);

/// A and B stay in JavaScript until load_operands().
detail::Request product_request(Call& call, unsigned further_calls = 0);
void load_operands(const Call& call, detail::Request& request);
/// The outline of a product that fits in memory.
detail::PreparedProduct outline_of(const detail::Request& request);
/// With every operand's codes in the module.
detail::PreparedProduct read_product(Call& call);

/// Throws the refusal, if there is one.
Explanation planned(const detail::PreparedProduct& product, const std::string& backend);
Json describe_plan(const detail::PreparedProduct& product, const Explanation& explanation);

}  // namespace mmaemu::wasm
