// Recording what cuBLASLt chooses on the first GPU, as a table.
#pragma once

#include <string>
#include <vector>

#include "mmaemu/gemm.h"
#include "mmaemu/table.h"

namespace mmaemu::cuda {

struct RecordRequest {
  std::string name;  ///< of the table and its profile
  std::optional<std::int64_t> workspace;
  int alignment;
  std::vector<Shape> shapes;  ///< without repeats; each is asked in every setting
  /// Every answer is appended to this file. One that is there already is taken up where it ends.
  std::string journal;
};

struct Recording {
  Table table;
  std::int64_t resumed;     ///< answers that the journal had
  std::int64_t unanswered;  ///< calls for which cuBLASLt has no algorithm
  std::int64_t unmodelled;  ///< such as stream-K, or a kernel with no tensor core
};

/// The formats and modes that torch._scaled_mm takes, and 16 bits with and without a bias.
std::vector<CallKind> recorded_kinds();

/// The journal stays, for the caller to remove once the table is safe.
Recording record_table(const RecordRequest& request, const Progress& progress);

}  // namespace mmaemu::cuda
