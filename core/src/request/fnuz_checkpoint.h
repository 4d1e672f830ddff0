// An e4m3 checkpoint on a GPU that has only e4m3fnuz, as vLLM and SGLang load it.
#pragma once

#include "request/stored.h"

namespace mmaemu::detail {

/// Whether it has e4m3 codes with scales, and is to be multiplied as e4m3fnuz: that format is
/// stated for it, or else `usual` is.
bool wants_fnuz(const StoredOperand& operand, Format usual = Format::e4m3);

/// Reads the same bytes as e4m3fnuz, in which they have half the value, and doubles the scales. The
/// code of -0, which would be NaN, becomes 0.
void convert_to_fnuz(StoredOperand& operand, const LoadTensor& load_elements = {},
                     const LoadTensor& load_scales = {});

}  // namespace mmaemu::detail
