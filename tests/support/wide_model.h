// A second model of the arithmetic, in 640-bit fixed point. It shares no code and no table with the
// library and uses no float, so that the two cannot be wrong in the same way.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace model {

using Codes = std::vector<std::uint32_t>;

/// A unit, by the names of a preset and of formats. A custom unit fills in the numbers instead.
struct Unit {
  std::string a;
  std::string b;
  std::string accumulator = "fp32";
  int block = 0;
  int term_bits = 0;
  int result_bits = 0;
  int floor = 0;
  bool late_c = false;
  bool lowered = false;    ///< sm90_mma_sync
  std::string amd_family;  ///< with one, only the block counts
};

Unit unit_of(const std::string& preset, const std::string& a, const std::string& b,
             const std::string& accumulator = "fp32");

std::uint32_t chain(const Unit& unit, const Codes& a, const Codes& b, std::uint32_t c);

/// The two above go to these for AMD's presets.
Unit amd_unit_of(const std::string& preset, const std::string& a, const std::string& b);
std::uint32_t amd_chain(const Unit& unit, const Codes& a, const Codes& b, std::uint32_t c);

/// hipBLASLt's, in fp32 codes. Its scales are one after the other if `in_turn`.
std::uint32_t amd_epilogue(std::uint32_t accumulator, std::uint32_t scale_a, std::uint32_t scale_b,
                           bool in_turn, std::optional<std::uint32_t> bias,
                           std::uint32_t scale_result, const std::string& output);

/// For the recipes mx, nvfp4, mxf4 and mxf4-16. All but the first have a unit of their own.
std::uint32_t scaled_chain(Unit unit, const std::string& recipe, const Codes& a, const Codes& b,
                           const Codes& scales_a, const Codes& scales_b, std::uint32_t c);

/// x * y + z in fp32 codes, rounded once.
std::uint32_t multiply_add(std::uint32_t x, std::uint32_t y, std::uint32_t z);

/// One raw accumulator. `chunk` is 0 for fast accumulation.
std::uint32_t accumulate(const Unit& unit, const Codes& a, const Codes& b, int chunk, int splits,
                         const std::string& scheme);

/// As cuBLAS sums a 16-bit product, by the names of a merge, an order of K and the output's format.
std::uint32_t merged(const Unit& unit, const Codes& a, const Codes& b, int splits,
                     const std::string& merge, const std::string& order, const std::string& output);

/// A code of `format` as one of fp32.
std::uint32_t widened(std::uint32_t code, const std::string& format);

/// The accumulator and the scales are fp32 codes.
std::uint32_t epilogue(std::uint32_t accumulator, std::uint32_t scale_a, std::uint32_t scale_b,
                       std::uint32_t scale_result, const std::string& output);

/// An fp32 code rounded to nearest even. FP8 saturates.
std::uint32_t cast(std::uint32_t fp32, const std::string& output);

}  // namespace model
