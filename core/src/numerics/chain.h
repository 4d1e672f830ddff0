// A chain: block steps in order of k, each result being the next c.
#pragma once

#include <cstdint>
#include <vector>

#include "mmaemu/unit.h"
#include "numerics/amd_step.h"
#include "numerics/number.h"

namespace mmaemu::detail {

/// The product of two block scales. The sign bit of e4m3 is ignored.
inline Number scale_product(std::uint32_t a, std::uint32_t b, Format format) {
  Number product = multiply(unpack(a, info(format)), unpack(b, info(format)));
  product.negative = false;
  return product;
}

/// Needs DefaultFloatMode.
class Chain {
 public:
  /// Steps are appended to `trace`, if it is given.
  Chain(const Unit& unit, Format a, Format b, Format accumulator,
        std::vector<TraceStep>* trace = nullptr);

  /// Begins a chain from the accumulator code c.
  void start(std::uint32_t c);
  /// Appends the product of two codes and of their scales. One scale serves a unit's whole group.
  void push(std::uint32_t a, std::uint32_t b, const Number& scale = {1});
  /// Runs a short last block, and returns the accumulator's code. The chain can go on from there.
  std::uint32_t finish();

 private:
  void add_to_group(const Number& product, const Number& scale);
  void run_block();
  std::uint32_t run_step(std::uint32_t c, std::size_t half);

  Unit unit_;
  const FormatInfo* a_format_;
  const FormatInfo* b_format_;
  const FormatInfo* accumulator_;
  std::vector<TraceStep>* trace_;
  std::vector<Number> block_;     ///< its terms so far
  std::vector<Factors> factors_;  ///< in their place, for AMD's steps
  int pushed_ = 0;                ///< of the block's products
  std::int64_t block_start_ = 0;
  std::uint32_t c_ = 0;
};

}  // namespace mmaemu::detail
