// Which candidates give the output's bits: tried on growing samples, then confirmed on all.
#pragma once

#include "identify/candidates.h"

namespace mmaemu::detail {

struct Fit {
  const Summation* summation;
  const Ending* ending;
};

struct SearchResult {
  std::vector<Fit> confirmed;
  std::vector<Fit> unconfirmed;
  Fit nearest{};  ///< if none is confirmed
};

SearchResult search_candidates(Subject& subject, const Candidates& candidates, bool exhaustive);

}  // namespace mmaemu::detail
