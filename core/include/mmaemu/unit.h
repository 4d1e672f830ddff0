// One block step of a tensor core: its parameters, and a trace of it. See docs/numerics.md.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace mmaemu {

inline constexpr int max_block = 256;
inline constexpr int max_term_bits = 40;

/// The arithmetic of one block step.
struct Unit {
  int block = 32;                 ///< products in one step, 1 to max_block
  int term_bits = 13;             ///< F: terms are cut to multiples of 2^(E-F); 1 to max_term_bits
  int result_bits = 13;           ///< R: fraction bits that an fp32 accumulator keeps, 1 to 23
  int floor = -132;               ///< the least E
  std::optional<int> fp16_floor;  ///< the least E with an fp16 accumulator, if that differs
  bool late_c = false;            ///< the step starts from 0, and c is added to its result
  /// FP8 operands are taken as fp16, and a block runs as two chained steps: the products with
  /// k mod 4 in {0, 1}, then the others.
  bool two_fp16_steps = false;
  /// So many products are summed exactly into one term, whose exponent is that of their scales.
  int group = 1;

  bool operator==(const Unit&) const = default;
};

/// A product, or c, as a step aligns it. All values are exact.
struct TraceTerm {
  std::optional<std::int64_t> k;  ///< none for c; the first, for the sum of a unit's group
  double value = 0;
  std::optional<int> exponent;  ///< none for zero, NaN and Inf
  double kept = 0;              ///< value - kept is lost to the alignment
};

struct TraceStep {
  std::vector<TraceTerm> terms;  ///< c, then the products
  std::optional<int> exponent;   ///< E; none if a term is NaN or Inf
  double sum = 0;                ///< of the kept terms
  double result = 0;             ///< the sum, cut or rounded to the accumulator
  std::optional<double> late_c;  ///< added to the result after this step, with one rounding
  std::uint32_t code = 0;        ///< the accumulator after this step
};

}  // namespace mmaemu
