// What `mmaemu gemm` says of a finished call.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/inputs.h"
#include "mmaemu/error_report.h"
#include "mmaemu/explain.h"
#include "mmaemu/scaled_mm.h"

namespace mmaemu::cli {

struct GemmRecord {
  Input a;
  Input b;
  bool b_transposed;
  GemmOptions options;
  Explanation explanation;
  GemmResult result;
  std::vector<std::int64_t> shape;
  std::optional<std::string> output;
  double seconds;
  ErrorReport error;
};

void report_gemm(const GemmRecord& record, bool json);

}  // namespace mmaemu::cli
