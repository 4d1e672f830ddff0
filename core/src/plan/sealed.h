// A plan as text, on its way to a worker or to another process. It is not a stored format: only a
// library whose Plan has the same fields opens it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/plan.h"

namespace mmaemu::detail {

std::string seal(const Plan& plan);

/// Throws InvalidArgumentError for text that seal() did not give.
Plan unseal(std::string_view text);

/// Every field of a unit, as numbers.
std::vector<std::int64_t> words_of(Unit unit);

}  // namespace mmaemu::detail
