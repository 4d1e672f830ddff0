// Looking into attention: its errors, one row's sums, and what gave an output.
#pragma once

#include "mmaemu/attention.h"
#include "mmaemu/identify.h"
#include "mmaemu/operand.h"

namespace mmaemu {

/// Each error is the root mean square of what its stage adds, over a sample of rows, divided by
/// that of exact attention.
struct AttentionErrors {
  int rows = 0;
  double quantizing = 0;    ///< exact attention of the codes, against that of the values
  double scoring = 0;       ///< the tensor core's chains over the head
  double softmax = 0;       ///< the exponentials, their sums, and the shares of the splits
  double rounding = 0;      ///< of the weights, to the operands' format
  double accumulating = 0;  ///< the tensor core's chains over the keys
  double casting = 0;       ///< to the output's format
  double total = 0;
};

/// `converted` is empty, or has Q, K and V as to_operand() made them from values.
AttentionErrors attention_errors(const AttentionPlan& plan, const AttentionOperands& operands,
                                 std::span<const Operand> converted = {},
                                 const std::string& backend = "auto");

/// A row as it is after one block of keys.
struct BlockTrace {
  int split;
  std::int64_t first_key;
  std::int64_t keys;
  float maximum;  ///< of the unscaled scores so far
  float rescale;  ///< what all before this block was multiplied by
  float sum;      ///< of the weights
  /// In the traced column. `exact` adds the same products, in doubles.
  float accumulator;
  double exact;
  double error;  ///< between those two in all columns, as AttentionErrors has it
};

struct AttentionTrace {
  std::vector<BlockTrace> blocks;  ///< in the order in which they run
  float lse;
  double value;  ///< the output
  double exact;  ///< that of exact attention
};

inline constexpr std::int64_t max_traced_blocks = 1 << 16;

AttentionTrace trace_attention(const AttentionPlan& plan, const AttentionOperands& operands,
                               std::int64_t row, std::int64_t column = 0,
                               const std::string& backend = "auto");

/// The fields of AttentionOptions that repeat a call.
struct AttentionConfiguration {
  AttentionKernel kernel;
  std::string preset;
  int key_block;
  int splits;

  auto operator<=>(const AttentionConfiguration&) const = default;
};

struct AttentionIdentification {
  Verdict verdict = Verdict::exact;
  int configurations = 0;  ///< how many were tried
  /// Each reproduces every output. Of splits that cut the keys alike, it has the fewest.
  std::vector<AttentionConfiguration> matches;
  /// The rest is for an output that has no match.
  std::optional<AttentionConfiguration> nearest;
  std::int64_t mismatches = 0;  ///< with the nearest
  double error = 0;             ///< as AttentionErrors::total, but over more rows
  double nearest_error = 0;
  std::optional<std::int64_t> worst_row;  ///< if it errs more than a right kernel's can
  std::string cause;                      ///< of that, if one is found
};

/// Each of a target, kernel, key block and splits that `options` has narrows the search. `out` is
/// as run_attention() writes it.
AttentionIdentification identify_attention(const AttentionProblem& problem,
                                           const AttentionOptions& options,
                                           const AttentionOperands& operands, const Matrix& out,
                                           const RunOptions& running = {});

}  // namespace mmaemu
