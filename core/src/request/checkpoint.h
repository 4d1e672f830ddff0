// Quantised tensors in safetensors files, whose scales lie beside them under names of convention.
#pragma once

#include "request/stored.h"

namespace mmaemu::detail {

/// Sets what the file has beside the tensor `name`, and returns those tensors' names.
std::vector<std::string> read_companions(std::span<const std::byte> file,
                                         const std::shared_ptr<const void>& owner,
                                         std::string_view name, StoredOperand& operand);

struct QuantizeRequest {
  std::optional<Format> format;
  Recipe recipe = Recipe::tensorwise;
  bool in_tiles = false;
  bool sparse = false;
  bool lookup = false;
};

/// The codes, with no name, and then their companions, each named by its suffix.
std::vector<NamedMatrix> quantize_for_checkpoint(const Tensor& values,
                                                 const QuantizeRequest& request);

/// The fp32 value nearest to each element times its scales. Rows run along K.
NamedMatrix dequantize(const StoredOperand& operand, std::optional<Recipe> recipe);

}  // namespace mmaemu::detail
