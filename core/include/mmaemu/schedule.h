// The K schedule: which elements each chain sums, and the order in which results are added.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace mmaemu {

inline constexpr int max_splits = 4096;

enum class Scheme { none, serial, pairwise, contiguous };

std::string_view name(Scheme scheme);

struct SplitK {
  int count = 1;  ///< S, 1 to max_splits
  Scheme scheme = Scheme::none;

  bool operator==(const SplitK&) const = default;
};

/// Leaves the split to planning. Where it is unknown, `automatic` refuses and `assume` takes S = 1.
enum class SplitRule { automatic, assume };
using SplitRequest = std::variant<SplitRule, SplitK>;

/// "auto", "assume", "1" or "S,scheme".
SplitRequest parse_splitk(std::string_view text);
std::string to_string(const SplitK& split);

/// The tiles of K that one split owns.
struct Split {
  std::int64_t first_tile = 0;
  std::int64_t tile_stride = 1;
  std::int64_t size = 0;  ///< elements, in all its tiles
};

/// One addend of the total: a split's partial sum, or the rounded sum of two.
struct Addend {
  int split = 0;
  std::optional<int> paired_split;
};

struct Schedule {
  int tile = 128;
  int chunk = 0;  ///< a new chain starts after this many of a split's elements; 0 for never
  std::vector<Split> splits;
  std::vector<Addend> order;

  /// The position in K of a split's own element `index`.
  [[nodiscard]] std::int64_t k_of(const Split& split, std::int64_t index) const {
    return (split.first_tile + index / tile * split.tile_stride) * tile + index % tile;
  }
};

}  // namespace mmaemu
