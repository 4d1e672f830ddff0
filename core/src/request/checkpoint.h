// Quantised tensors in safetensors files, whose scales lie beside them under names of convention.
#pragma once

#include "mmaemu/quantized.h"
#include "request/stored.h"

namespace mmaemu::detail {

/// Sets what the file has beside the tensor `name`, and returns those tensors' names.
std::vector<std::string> read_companions(std::span<const std::byte> file,
                                         const std::shared_ptr<const void>& owner,
                                         std::string_view name, StoredOperand& operand);

/// With every format settled. Without a recipe, the scales select one.
Quantized settle(const StoredOperand& operand, std::optional<Recipe> recipe);

}  // namespace mmaemu::detail
