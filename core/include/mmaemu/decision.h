// How a call's split-K was found. docs/profiles.md describes the six steps.
#pragma once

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
  preset,  ///< the call has no platform, so K is left whole
};

std::string_view name(SplitSource source);

struct SplitDecision {
  SplitK split;
  SplitSource source = SplitSource::preset;
  bool verified = false;
  std::string table_id;  ///< empty unless a table's rows or envelope decided
  std::string note;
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
