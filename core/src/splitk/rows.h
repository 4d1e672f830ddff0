// A table's rows, as they are stored and searched. Most (setting, N, K) share their list of M with
// many others, and their decisions too, so both are kept once and referred to by number.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "mmaemu/table.h"

namespace mmaemu::detail {

inline constexpr int max_custom_option = 65535;

struct Row {
  Setting setting;
  Shape shape;
  Heuristic heuristic;
};

/// One decision for the M of a grid from the last run's end up to the index `end`.
struct Run {
  static constexpr std::uint32_t to_the_last = UINT32_MAX;

  std::uint32_t end;
  Heuristic heuristic;

  auto operator<=>(const Run&) const = default;
};

using Pattern = std::vector<Run>;        ///< only the last run ends at to_the_last
using Grid = std::vector<std::int32_t>;  ///< ascending values of M

struct Layer {
  std::int32_t k;
  std::int32_t n;

  auto operator<=>(const Layer&) const = default;
};

/// The rows of one setting and layer. Numbers count from 1, and are 0 if there are no rows.
struct Cell {
  std::uint32_t grid = 0;
  std::uint32_t pattern = 0;
};

struct Rows {
  std::vector<Setting> settings;  ///< ascending
  std::vector<Layer> layers;      ///< ascending
  std::vector<Grid> grids;
  std::vector<Pattern> patterns;
  std::vector<Cell> cells;  ///< for each setting, and in it each layer

  [[nodiscard]] const Grid& grid_of(const Cell& cell) const { return grids[cell.grid - 1]; }
  [[nodiscard]] const Pattern& pattern_of(const Cell& cell) const {
    return patterns[cell.pattern - 1];
  }
  /// One for each layer; empty if the setting is not recorded.
  [[nodiscard]] std::span<const Cell> cells_of(const Setting& setting) const;
  [[nodiscard]] std::optional<Heuristic> find(const Shape& shape, const Setting& setting) const;
};

/// The order that pack_rows() needs: by setting, K, N and M.
inline auto key_of(const Row& row) {
  return std::tie(row.setting, row.shape.k, row.shape.n, row.shape.m);
}

/// From valid rows with ascending keys.
Rows pack_rows(std::span<const Row> sorted);

inline std::int64_t workspace_for(const Profile& profile, const CallKind& kind) {
  const bool goes_to_cublas = profile.mm_workspace && is_16_bit(kind.a) && !kind.bias;
  return (goes_to_cublas ? profile.mm_workspace : profile.workspace).value_or(0);
}

/// Whether a call is one that format 1 lacks.
inline bool needs_format_2(const CallKind& kind) { return kind.bias || !is_fp8(kind.a); }

/// Why no table has such a call, or such an answer to it; null if one can.
const char* misfit_of(const CallKind& kind, const Heuristic& heuristic = {});

std::string encode_rows(const Rows& rows, std::uint32_t version);
/// Throws InvalidArgumentError unless `bytes` are exactly one valid encoding.
Rows decode_rows(std::string_view bytes, std::uint32_t version);

}  // namespace mmaemu::detail
