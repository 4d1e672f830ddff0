// A product's operands, from the files that a command is given.
#pragma once

#include "cli/commands.h"
#include "request/product.h"

namespace mmaemu::cli {

/// A or B, with what its file has beside it. `has_scale` says that an option gives its scale.
detail::StoredOperand read_operand(detail::Side side, const UnitArguments& unit,
                                   const FileArguments& files, bool has_scale = false);

/// The options, the scales and the bias: what planning needs.
detail::ProductRequest read_epilogue(const PlanArguments& arguments, const GemmOptions& options);

/// With no files for A and B, all but their elements.
detail::ProductRequest read_product(const ProductArguments& arguments, const GemmOptions& options);

}  // namespace mmaemu::cli
