// One block step of a tensor core or matrix core: its parameters, and a trace of it. See
// docs/numerics.md and docs/amd.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "mmaemu/unit_family.h"

namespace mmaemu {

inline constexpr int max_block = 256;
inline constexpr int max_term_bits = 40;

std::string_view name(UnitFamily family);
/// What sets its step apart, as in "blocks of 4, added exactly".
std::string_view summary_of(UnitFamily family);

/// The arithmetic of one block step. Of its numbers, AMD's steps read only the block.
struct Unit {
  int block = 32;  ///< products in one step, 1 to max_block
  /// F: terms are cut to multiples of 2^(E-F); 1 to max_term_bits. 0 if the family aligns none.
  int term_bits = 13;
  int result_bits = 13;           ///< R: fraction bits that an fp32 accumulator keeps, 1 to 23
  int floor = -132;               ///< the least E
  std::optional<int> fp16_floor;  ///< the least E with an fp16 accumulator, if that differs
  bool late_c = false;            ///< the step starts from 0, and c is added to its result
  /// FP8 operands are taken as fp16, and a block runs as two chained steps: the products with
  /// k mod 4 in {0, 1}, then the others.
  bool two_fp16_steps = false;
  /// So many products are summed exactly into one term, whose exponent is that of their scales.
  int group = 1;
  UnitFamily family = UnitFamily::nvidia;

  [[nodiscard]] constexpr bool is_amd() const { return family != UnitFamily::nvidia; }
  bool operator==(const Unit&) const = default;
};

/// How a step shortens a value.
enum class Rounding {
  none,
  cut,      ///< toward zero
  floor,    ///< toward minus infinity
  nearest,  ///< to fp32
  flush,    ///< it counts as zero
};

std::string_view name(Rounding rounding);

/// A value on its way through a step.
struct TraceValue {
  double value = 0;
  double kept = 0;  ///< value - kept is lost
  Rounding rounding = Rounding::none;
  std::optional<int> last_place;  ///< it is shortened to a multiple of 2 to this power
};

/// A product, or c, as a step aligns it.
struct TraceTerm : TraceValue {
  std::optional<std::int64_t> k;  ///< none for c; the first, for the sum of a unit's group
  std::optional<int> exponent;    ///< none for zero, NaN and Inf
  std::optional<int> part;        ///< the index of the partial sum that takes it, if one does
};

/// What a step adds up before its last sum, such as that of its even k.
struct TracePart : TraceValue {
  std::string_view name;
};

/// All values are exact, but for a sum that has more bits than a double, as cdna1's can.
struct TraceStep {
  std::vector<TraceTerm> terms;  ///< c, then the products
  std::optional<int> exponent;   ///< E; none if a term is NaN or Inf
  double sum = 0;                ///< of what was kept
  double result = 0;             ///< the sum, cut or rounded to the accumulator
  std::optional<double> late_c;  ///< added to the result after this step, with one rounding
  std::uint32_t code = 0;        ///< the accumulator after this step
  std::vector<TracePart> parts;  ///< in the order in which they are formed
};

}  // namespace mmaemu
