// A product's operands, from the files that gemm and identify are given.
#pragma once

#include "cli/commands.h"
#include "request/product.h"

namespace mmaemu::cli {

/// The tensor at `location`, with what a safetensors file has beside it. Without `adopt`, those are
/// only noted.
detail::StoredOperand read_stored(const std::string& location, bool adopt);

/// All but the elements of A and B.
detail::ProductRequest read_companions(const ProductArguments& arguments,
                                       const GemmOptions& options);

detail::ProductRequest read_product(const ProductArguments& arguments, const GemmOptions& options);

/// Throws InvalidArgumentError if `file` is one of the inputs, whose values saving would replace.
void protect_inputs(const std::string& file, std::initializer_list<Text> inputs,
                    std::string_view option);

}  // namespace mmaemu::cli
