// Presets: what one tensor-core instruction computes, as rows of data. See docs/numerics.md.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/format.h"
#include "mmaemu/schedule.h"
#include "mmaemu/unit.h"

namespace mmaemu {

enum class Maturity { validated, experimental, custom };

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

  [[nodiscard]] bool is_amd() const { return !modes.empty() && modes[0].unit.is_amd(); }
  /// What FP8 is there unless a format is given: e4m3fnuz on cdna3, and otherwise e4m3.
  [[nodiscard]] Format usual_fp8() const;

  /// If the hardware cannot multiply these two formats, these give null and throw
  /// UnsupportedFeatureError.
  [[nodiscard]] const PresetMode* find_mode(Format a, Format b) const;
  [[nodiscard]] const PresetMode& mode(Format a, Format b) const;
};

const std::vector<Preset>& presets();

/// A preset that takes every input format. Slow accumulation and split-K need a chunk.
Preset custom_preset(const Unit& unit, std::optional<int> slow_chunk = std::nullopt);

/// A name, or a custom preset such as "block=32,term=14,result=13,floor=-132,chunk=128".
Preset parse_preset(std::string_view text);

std::string_view name(Maturity maturity);

}  // namespace mmaemu
