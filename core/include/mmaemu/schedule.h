// The K schedule: which elements each chain sums, and the order in which results are added.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "mmaemu/format.h"

namespace mmaemu {

inline constexpr int max_splits = 4096;

enum class Scheme { none, serial, pairwise, contiguous };

/// How cuBLAS adds the partial sums of a 16-bit product.
enum class Merge {
  wide,      ///< in fp32
  narrow,    ///< each is rounded to the output's format first
  in_place,  ///< the running total is
};

/// The order in which a 16-bit kernel takes a split's elements.
enum class KOrder {
  plain,
  remainder_first,  ///< what is left over from tiles of 64 comes first
  sliced,           ///< in two chains, over alternate runs of 32
  remainder_first_32,
  remainder_first_128,
};

std::string_view name(Scheme scheme);
std::string_view name(Merge merge);
std::string_view name(KOrder order);

/// These throw UnknownNameError.
Merge parse_merge(std::string_view text);
KOrder parse_k_order(std::string_view text);

/// How a library sums along K.
struct SplitK {
  int count = 1;  ///< S, 1 to max_splits
  Scheme scheme = Scheme::none;
  Merge merge = Merge::wide;
  KOrder k_order = KOrder::plain;

  auto operator<=>(const SplitK&) const = default;
};

/// Leaves the split to planning. Where it is unknown, `automatic` refuses, `assume` takes S = 1,
/// and `predict` takes what a table's nearest rows have.
enum class SplitRule { automatic, assume, predict };
using SplitRequest = std::variant<SplitRule, SplitK>;

/// "auto", "assume", "predict", "1" or "S,scheme". A merge and an order of K can follow the last
/// two, as in "4,contiguous,narrow".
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
  /// If not 0, a block ends after a split's first `size` mod so many elements.
  int remainder_tile = 0;
  Format accumulator = Format::fp32;    ///< of a chain
  Format addend_format = Format::fp32;  ///< each addend is rounded to it
  Format total_format = Format::fp32;   ///< and the total to this, after each addend

  /// The elements that come first, with blocks of their own.
  [[nodiscard]] std::int64_t remainder_of(const Split& split) const {
    return remainder_tile != 0 ? split.size % remainder_tile : 0;
  }

  /// The position in K of a split's own element `index`.
  [[nodiscard]] std::int64_t k_of(const Split& split, std::int64_t index) const {
    return (split.first_tile + index / tile * split.tile_stride) * tile + index % tile;
  }
};

}  // namespace mmaemu
