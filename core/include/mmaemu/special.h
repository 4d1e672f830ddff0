// A GPU's special functions, bit for bit. See docs/attention.md.
#pragma once

#include <span>
#include <string>

namespace mmaemu {

/// The first four are the special-function unit's, which flushes subnormals. The others are CUDA's,
/// as they are compiled without fast math.
enum class Special { ex2, lg2, rcp, rsq, exp2f, expf, logf };

/// Throws UnknownNameError.
Special parse_special(std::string_view text);

/// y[i] = function(x[i]). They must be as long as each other, and may be the same. `backend` is as
/// in RunOptions.
void special(Special function, std::span<const float> x, std::span<float> y,
             const std::string& backend = "auto");

}  // namespace mmaemu
