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
  std::optional<std::int64_t>
      batch_size;  ///< the product and its error are then its tallest member's
};

void report_gemm(const GemmRecord& record, bool json);

}  // namespace mmaemu::cli
