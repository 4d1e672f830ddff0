// The six steps that find a call's split-K under a profile.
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
};

struct SplitQuery {
  Shape shape;
  CallKind kind;
  SplitRequest request;
  bool strict;
  bool has_bias = false;
  bool is_rowwise = false;
  bool is_padded = false;
};

struct Resolution {
  std::vector<ResolutionStep> steps;
  std::optional<SplitDecision> decision;  ///< none if the split is unknown
};

/// Throws InvalidArgumentError for a malformed split, and UnsupportedFeatureError for stream-K.
Resolution resolve(const Platform& platform, const SplitQuery& query);

/// Why a split that cuBLASLt chose is not verified; nothing if it is.
std::optional<std::string> doubt_about(const TableDescription& table, const CallKind& kind,
                                       std::int64_t k, const Heuristic& heuristic);

// What a user is told of a resolution.

std::optional<Warning> warning_for(const Platform& platform, const SplitQuery& query,
                                   const SplitDecision& decision);
/// For a GPU on which S = 1 is assumed: a warning if this table, of its generation, splits the
/// shape or, not having it, like ones.
std::optional<Warning> warning_from_relative(const Platform& relative, const SplitQuery& query);
SplitKUnknownError unknown_split(const Platform& platform, const SplitQuery& query,
                                 const Resolution& resolution);
std::vector<Hint> nearest_shapes(const Platform& platform, const SplitQuery& query);

}  // namespace mmaemu::detail
