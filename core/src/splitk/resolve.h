// The steps that find a call's split-K under a profile.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/catalog.h"
#include "mmaemu/decision.h"
#include "mmaemu/error.h"

namespace mmaemu::detail {

struct Platform {
  Profile profile;
  std::optional<Table> table;
  LiveQuerySource live_query;

  /// Whether it can tell how a 16-bit product runs. Otherwise it is torch._scaled_mm's alone.
  [[nodiscard]] bool has_16_bits() const {
    return table &&
           (table->description().id == present_gpu || table->has_inputs_like(Format::bf16));
  }
};

struct SplitQuery {
  Shape shape;
  CallKind kind;
  SplitRequest request;
  bool strict;
  bool assumes = false;  ///< S = 1, where nothing else answers
  bool is_rowwise = false;
  bool is_padded = false;
};

struct Resolution {
  std::vector<ResolutionStep> steps;
  std::optional<SplitDecision> decision;  ///< none if the split is unknown
};

/// An FP8 call with a bias takes the rows without one, unless the table has its own.
Setting setting_of(const Platform& platform, const SplitQuery& query);

/// Nothing if the table has no rows of this setting. A table of another GPU, `is_relative`, lends
/// its own row if it has one, and has half the confidence.
std::optional<SplitDecision> predicted_by(const Platform& platform, const SplitQuery& query,
                                          bool is_relative = false);

/// Throws InvalidArgumentError for a malformed split, and UnsupportedFeatureError for stream-K.
Resolution resolve(const Platform& platform, const SplitQuery& query);

/// Why a split that cuBLASLt chose is not verified; nothing if it is.
std::optional<std::string> doubt_about(const TableDescription& table, const CallKind& kind,
                                       std::int64_t k, const Heuristic& heuristic);

// What a user is told of a resolution.

std::optional<Warning> warning_for(const Platform& platform, const SplitQuery& query,
                                   const SplitDecision& decision);
Warning warning_of_prediction(const SplitQuery& query, const SplitDecision& decision);
/// For a GPU on which S = 1 is assumed: a warning if this table, of its generation, splits the
/// shape or, not having it, like ones.
std::optional<Warning> warning_from_relative(const Platform& relative, const SplitQuery& query);
SplitKUnknownError unknown_split(const Platform& platform, const SplitQuery& query,
                                 const Resolution& resolution);
std::vector<Hint> nearest_shapes(const Platform& platform, const SplitQuery& query);

}  // namespace mmaemu::detail
