// Running some rows of attention, on data that is checked.
#pragma once

#include <functional>

#include "attention/keys.h"
#include "attention/softmax.h"

namespace mmaemu::detail {

/// A row as it is after one block of keys.
struct BlockState {
  int split;
  KeyRange keys;
  std::span<const float> scores;   ///< of those keys
  std::span<const float> weights;  ///< before they are rounded
  const RunningSums& sums;
  float rescale;
  std::span<const float> accumulators;
};

/// A plan with its data, and the rows of the output that are wanted.
struct AttentionRows {
  const AttentionPlan& plan;
  const AttentionOperands& operands;
  std::int64_t first;
  std::int64_t count;
  std::byte* out;  ///< these two have only those rows
  float* lse;
  /// Only for a single row.
  std::function<void(const BlockState&)> observe;
  ScoreMask mask;

  /// For a row's scores of these keys.
  void add_mask(const Softmax& softmax, std::int64_t row, const KeyRange& keys,
                float* scores) const;

  /// Merges a row's splits, each already normalised, and writes it. `parts` is [splits][size]. Both
  /// are used up.
  void finish(const Softmax& softmax, std::int64_t row, std::span<float> parts,
              std::span<float> lses) const;
};

/// Throws InvalidArgumentError for sizes that no build could take.
void check_attention_problem(const AttentionProblem& problem);

/// Throws InvalidArgumentError. `label` is "Q", "K" or "V".
void check_descales(const char* label, const std::vector<float>& descales,
                    const AttentionProblem& problem);

/// Throws InvalidArgumentError unless the shapes and formats are the plan's, and
/// UnsupportedFeatureError for values that are not modelled.
void check_operands(const AttentionPlan& plan, const AttentionOperands& operands);

RunReport run_rows(const AttentionRows& rows, const RunOptions& options);

/// As cost_of() has it.
int attention_cost(const AttentionPlan& plan, const std::string& backend);

/// The backend that run_rows() takes, with its warnings.
RunReport attention_backend(const AttentionPlan& plan, const std::string& asked);

}  // namespace mmaemu::detail
