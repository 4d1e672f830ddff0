// How one output of a GEMM comes about: its chains, its splits and the epilogue.
#pragma once

#include <cstdint>
#include <vector>

#include "mmaemu/matrix.h"
#include "mmaemu/plan.h"

namespace mmaemu {

/// The most chains in one output's trace. K is also at most max_trace_length.
inline constexpr std::int64_t max_traced_chains = 1 << 14;

/// trace_dot() gives its steps.
struct ChainTrace {
  std::int64_t first = 0;  ///< among its split's own elements; Schedule::k_of() finds them in K
  std::int64_t size = 0;
  float result = 0;
  float sum = 0;     ///< of the split's chains so far
  double exact = 0;  ///< the double nearest to the sum of its products, with any MX or NVFP4 scales
};

struct SplitTrace {
  std::vector<ChainTrace> chains;
  float partial = 0;
};

struct AdditionTrace {
  float addend = 0;
  float total = 0;  ///< after this addition
};

struct OutputTrace {
  std::vector<SplitTrace> splits;
  std::vector<AdditionTrace> additions;  ///< one for each entry of Schedule::order
  float accumulator = 0;
  float scaled = 0;  ///< what the final cast is given
  std::uint32_t code = 0;
};

/// The output at [row, column] of a [M, K] times b [K, N]. Throws InvalidArgumentError.
OutputTrace trace_output(const Plan& plan, const Matrix& a, const Matrix& b, std::int64_t row,
                         std::int64_t column, const Extras& extras = {});

}  // namespace mmaemu
