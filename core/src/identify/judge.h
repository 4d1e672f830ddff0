// The verdict on an output that no configuration gives.
#pragma once

#include "identify/search.h"

namespace mmaemu::detail {

/// Sets all that an Identification has for an output with no match, but for `nearest`.
/// `unbound` is what the candidates would be without the contract. Returns false if the output is
/// wrong, with no cause and no place.
bool judge(Subject& subject, const Candidates& candidates, const Candidates& unbound,
           const Fit& nearest, const Contract& contract, Identification& result);

}  // namespace mmaemu::detail
