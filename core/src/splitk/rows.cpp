#include "splitk/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "mmaemu/error.h"

namespace mmaemu::detail {
namespace {

template <class Items, class Item>
std::optional<std::size_t> index_of(const Items& ascending, const Item& item) {
  const auto found = std::ranges::lower_bound(ascending, item);
  if (found == ascending.end() || *found != item) return std::nullopt;
  return found - ascending.begin();
}

Layer layer_of(const Shape& shape) {
  return {static_cast<std::int32_t>(shape.k), static_cast<std::int32_t>(shape.n)};
}

/// Numbers distinct items from 1, in the order in which they first come.
template <class Item>
class Dictionary {
 public:
  std::uint32_t number_of(const Item& item) {
    const auto [entry, is_new] = numbers_.emplace(item, items_.size() + 1);
    if (is_new) items_.push_back(item);
    return entry->second;
  }
  std::vector<Item> items() && { return std::move(items_); }

 private:
  std::map<Item, std::uint32_t> numbers_;
  std::vector<Item> items_;
};

}  // namespace

std::span<const Cell> Rows::cells_of(const Setting& setting) const {
  const auto index = index_of(settings, setting);
  if (!index) return {};
  return std::span(cells).subspan(*index * layers.size(), layers.size());
}

std::optional<Heuristic> Rows::find(const Shape& shape, const Setting& setting) const {
  for (const std::int64_t size : {shape.m, shape.n, shape.k}) {
    if (size < 1 || size > max_dimension) return std::nullopt;
  }
  const auto recorded = cells_of(setting);
  const auto layer = index_of(layers, layer_of(shape));
  if (recorded.empty() || !layer || recorded[*layer].grid == 0) return std::nullopt;
  const auto place = index_of(grid_of(recorded[*layer]), shape.m);
  if (!place) return std::nullopt;
  return std::ranges::upper_bound(pattern_of(recorded[*layer]), *place, {}, &Run::end)->heuristic;
}

const char* misfit_of(const CallKind& kind, const Heuristic& heuristic) {
  if (is_ocp_fp8(kind.a) && is_ocp_fp8(kind.b)) {
    const bool is_usual = heuristic.merge == Merge::wide && heuristic.k_order == KOrder::plain;
    return is_usual ? nullptr : "FP8 has only the merge wide and the order plain";
  }
  if (kind.a != kind.b) return "the operands are both FP8, both fp16 or both bf16";
  if (is_fp8(kind.out)) return "operands of 16 bits have no FP8 output";
  return kind.fast ? "operands of 16 bits have no fast accumulation" : nullptr;
}

Rows pack_rows(std::span<const Row> sorted) {
  Rows rows;
  std::set<Layer> layers;
  for (const Row& row : sorted) {
    if (rows.settings.empty() || rows.settings.back() != row.setting) {
      rows.settings.push_back(row.setting);
    }
    layers.insert(layer_of(row.shape));
  }
  rows.layers.assign(layers.begin(), layers.end());
  if (std::uint64_t{rows.settings.size()} * layers.size() > max_table_rows) {
    throw InvalidArgumentError(
        fmt::format("{} settings times {} pairs of N and K is past the limit of {}",
                    rows.settings.size(), layers.size(), max_table_rows));
  }
  rows.cells.resize(rows.settings.size() * layers.size());

  Dictionary<Grid> grids;
  Dictionary<Pattern> patterns;
  std::size_t setting = 0;
  for (auto row = sorted.begin(); row != sorted.end();) {
    if (rows.settings[setting] != row->setting) ++setting;
    const Layer layer = layer_of(row->shape);
    Grid grid;
    Pattern runs;
    for (; row != sorted.end() && row->setting == rows.settings[setting] &&
           layer_of(row->shape) == layer;
         ++row) {
      grid.push_back(static_cast<std::int32_t>(row->shape.m));
      if (runs.empty() || runs.back().heuristic != row->heuristic) {
        runs.push_back({0, row->heuristic});
      }
      runs.back().end = grid.size();
    }
    runs.back().end = Run::to_the_last;
    const std::size_t column = std::ranges::lower_bound(rows.layers, layer) - rows.layers.begin();
    rows.cells[setting * layers.size() + column] = {grids.number_of(grid),
                                                    patterns.number_of(runs)};
  }
  rows.grids = std::move(grids).items();
  rows.patterns = std::move(patterns).items();
  return rows;
}

}  // namespace mmaemu::detail
