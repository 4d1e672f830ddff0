// Presets: what one tensor-core instruction computes, as rows of data. See docs/numerics.md.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/format.h"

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

enum class Maturity { validated, experimental, custom };
enum class Scheme { none, serial, pairwise, contiguous };

/// What a preset does with one family of input formats.
struct PresetMode {
  std::vector<Format> inputs;
  Unit unit;
  Maturity dot_maturity = Maturity::custom;
  Maturity gemm_maturity = Maturity::custom;
  /// Elements in a chain of slow accumulation. 0: slow is the same as fast. None: unsupported.
  std::optional<int> slow_chunk;
  std::vector<Scheme> schemes;
  std::string evidence;
  Maturity fp16_dot_maturity = dot_maturity;  ///< with an fp16 accumulator
  std::optional<int> rowwise_chunk;           ///< in place of slow_chunk, with row-wise scales
  bool rowwise_splits = true;
};

struct Preset {
  std::string name;
  std::vector<PresetMode> modes;
  /// Its further instructions.
  bool sparse_a = false;
  bool mx_blocks = false;
  bool fp4_blocks = false;  ///< nvfp4 and mxf4
  bool lookup_table_b = false;

  /// Throws UnsupportedFeatureError if the hardware cannot multiply these two formats.
  [[nodiscard]] const PresetMode& mode(Format a, Format b) const;
};

const std::vector<Preset>& presets();

/// A preset that takes every input format. Slow accumulation and split-K need a chunk.
Preset custom_preset(const Unit& unit, std::optional<int> slow_chunk = std::nullopt);

/// A name, or a custom preset such as "block=32,term=14,result=13,floor=-132,chunk=128".
Preset parse_preset(std::string_view text);

std::string_view name(Maturity maturity);
std::string_view name(Scheme scheme);

}  // namespace mmaemu
