// A probe's report as JSON, for the cache and for the command. The keys are released.
#pragma once

#include "mmaemu/probe.h"
#include "report/json.h"

namespace mmaemu::cuda {

/// Each GPU also gets its row of the architecture table, or null.
detail::Json report_json(const ProbeReport& report);

/// Nothing if the text is not such a report.
std::optional<ProbeReport> parse_report(const std::string& text);

}  // namespace mmaemu::cuda
