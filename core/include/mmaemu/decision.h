// How a call's split-K was found. docs/profiles.md describes the steps.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "mmaemu/schedule.h"
#include "mmaemu/table.h"

namespace mmaemu {

/// The first six are the steps of resolution, in order.
enum class SplitSource {
  given,  ///< its name is "explicit"
  workspace0,
  table,
  live_query,
  envelope,
  assumed,
  preset,     ///< the call has no platform, so K is left whole
  predicted,  ///< a step before `assumed`, if it is asked for
};

std::string_view name(SplitSource source);

constexpr bool is_guess(SplitSource source) {
  return source == SplitSource::assumed || source == SplitSource::predicted;
}

struct SplitDecision {
  SplitK split;
  SplitSource source = SplitSource::preset;
  bool verified = false;
  std::string table_id;  ///< empty unless a table's rows or envelope decided
  std::string note;
  std::optional<double> confidence;  ///< of a prediction, from 0 to 1
};

/// A recorded shape near an unknown one. It is no evidence of that one's split.
struct Hint {
  Shape shape;
  SplitK split;
};

struct ResolutionStep {
  SplitSource source;
  bool decided;
  std::string reason;
};

}  // namespace mmaemu
