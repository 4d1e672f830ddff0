// Holding a table against real cuBLASLt GEMMs on the first GPU.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "mmaemu/gemm.h"
#include "splitk/rows.h"

namespace mmaemu::cuda {

/// One combination of formats, mode and split, on a few of the table's shapes.
struct Replay {
  enum Outcome { agrees, differs, untested };

  VerifiedSplit combination;  ///< also with S = 1
  Outcome outcome = untested;
  std::map<int, Outcome> options;  ///< by customOption, as far as they were run
  std::string reason;              ///< unless it agrees
};

/// Throws BackendUnavailableError unless the GPU is the table's platform.
std::vector<Replay> replay_table(const Table& table, const Progress& progress);

/// The order of K with which a real GEMM of this 16-bit row has our bits, if there is one.
std::optional<KOrder> observed_order(const TableDescription& description, detail::Row row);

/// The table with the splits that agree marked as verified, and those that differ not.
Table with_verdicts(const Table& table, const std::vector<Replay>& replays);

}  // namespace mmaemu::cuda
