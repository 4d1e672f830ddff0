// What `mmaemu gemm` says of a finished call.
#pragma once

#include <optional>
#include <string>

#include "cli/inputs.h"
#include "mmaemu/error_report.h"
#include "mmaemu/gemm.h"
#include "request/product.h"

namespace mmaemu::cli {

struct TimedRun {
  Matrix output;
  RunReport report;
  double seconds;
};

struct GemmRecord {
  const detail::PreparedProduct& product;
  const Explanation& explanation;
  const Plan& plan;
  const TimedRun& run;
  std::optional<std::string> output;
  ErrorReport error;
  /// With one, the product and the error are those of the tallest member.
  std::optional<std::int64_t> batch_size;
};

void report_gemm(const GemmRecord& record, bool json);

}  // namespace mmaemu::cli
