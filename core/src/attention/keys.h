// Which keys a row of the output takes, and in which blocks.
#pragma once

#include <algorithm>

#include "mmaemu/attention.h"
#include "support/memory.h"

namespace mmaemu::detail {

/// It is empty unless begin < end.
struct KeyRange {
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t size() const { return std::max<std::int64_t>(end - begin, 0); }
  [[nodiscard]] bool has(std::int64_t key) const { return key >= begin && key < end; }
  [[nodiscard]] KeyRange within(const KeyRange& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

/// A row of the output, among those of one head of K and V.
struct RowPlace {
  std::int64_t kv_head;  ///< counted through the batch
  std::int64_t index;    ///< by query, and then by head, as tiles count

  static RowPlace of(const AttentionProblem& problem, std::int64_t row) {
    const std::int64_t head = row / problem.queries;
    return {head / problem.group(),
            row % problem.queries * problem.group() + head % problem.group()};
  }
  [[nodiscard]] std::int64_t row(const AttentionProblem& problem) const {
    return (kv_head * problem.group() + index % problem.group()) * problem.queries + query(problem);
  }
  [[nodiscard]] std::int64_t query(const AttentionProblem& problem) const {
    return index / problem.group();
  }
};

KeyRange visible_keys(const AttentionPlan& plan, std::int64_t query);

/// Those that one split takes for a tile. Its blocks are counted from `begin`, and run from the
/// last to the first.
KeyRange keys_of_split(const AttentionPlan& plan, std::int64_t tile, int split);

/// The last of the blocks that a range has. Taking it off gives the next.
inline KeyRange last_block(const KeyRange& keys, std::int64_t key_block) {
  return {keys.begin + (keys.size() - 1) / key_block * key_block, keys.end};
}

}  // namespace mmaemu::detail
