// Attention's results as JSON. A "report" has the lines that the command prints.
#pragma once

#include "report/json.h"
#include "request/attention_request.h"

namespace mmaemu::detail {

/// "causal", or "window 7,0"
std::string describe(const KeyWindow& window);

Json to_json(const PlannedAttention& planned);
Json to_json(const AttentionExplanation& explanation);
Json to_json(const AttentionErrors& errors);
Json to_json(const AttentionTrace& trace);
Json to_json(const AttentionSearchRecord& record);

}  // namespace mmaemu::detail
