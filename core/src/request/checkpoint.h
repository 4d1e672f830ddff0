// Reads a checkpoint's tensor with what lies beside it, in any of the layouts that are known.
#pragma once

#include "files/shards.h"
#include "request/stored.h"

namespace mmaemu::detail {

/// What the caller says of the tensor.
struct StoredOptions {
  std::optional<Format> format;
  std::optional<Recipe> recipe;
  std::string format_option = "format";  ///< how the caller sets `format`, for remedies
  std::string scale_option;              ///< likewise for its scale, if it can
  /// The caller has scales for it, so that it is not refused if those of the file are in doubt.
  bool has_own_scales = false;
};

struct StoredTensor {
  StoredOperand operand;
  std::vector<std::string> companions;  ///< the tensors that were read with it
  std::vector<std::string> notes;
};

/// `name` is as Shards::find() takes it, and `label` is what messages call the tensor from then on.
/// Throws InvalidArgumentError, also if a scale may have been missed.
StoredTensor read_stored(Shards& shards, const std::string& name, const std::string& label,
                         const StoredOptions& options);

}  // namespace mmaemu::detail
