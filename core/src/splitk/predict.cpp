#include "splitk/predict.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "numerics/make_schedule.h"
#include "support/memory.h"
#include "support/random.h"

namespace mmaemu::detail {
namespace {

constexpr std::size_t voters = 12;
/// A recorded split counts for more than a recorded S = 1, which is far commoner.
constexpr double split_weight = 1.4;

/// 256 log2(x), drawn straight between powers of two. It needs no libm, whose results differ.
std::int64_t log_of(std::int64_t x) {
  return (std::bit_cast<std::int64_t>(static_cast<double>(x)) >> 44) - (1023 << 8);
}

/// cuBLASLt splits when too few tiles of the output would fill the GPU, so shapes are near if they
/// have like counts of tiles. The weights were searched on the shipped tables.
class Place {
 public:
  explicit Place(const Shape& shape) : along_k_(along_k(shape.k)) {
    const auto tiles = [&](int height, int width) {
      return log_of(divide_up(shape.m, height) * divide_up(shape.n, width));
    };
    of_output_ = {40 * tiles(128, 128), 6 * tiles(64, 128), 15 * tiles(32, 64),
                  3 * tiles(32, 32),    2 * tiles(1, 1),    14 * log_of(divide_up(shape.m, 64)),
                  2 * log_of(shape.m)};
  }

  /// These are squares. The first is the part that K alone gives.
  [[nodiscard]] std::int64_t distance_along_k(std::int64_t k) const {
    return distance(along_k_, along_k(k));
  }
  [[nodiscard]] std::int64_t distance_to(const Place& other) const {
    return distance(along_k_, other.along_k_) + distance(of_output_, other.of_output_);
  }

 private:
  static std::array<std::int64_t, 2> along_k(std::int64_t k) {
    return {8 * log_of(divide_up(k, 64)), k % 64 != 0 ? 1024 : 0};
  }

  template <std::size_t Count>
  static std::int64_t distance(const std::array<std::int64_t, Count>& x,
                               const std::array<std::int64_t, Count>& y) {
    std::int64_t sum = 0;
    for (std::size_t i = 0; i < Count; ++i) sum += (x[i] - y[i]) * (x[i] - y[i]);
    return sum;
  }

  std::array<std::int64_t, 2> along_k_;
  std::array<std::int64_t, 7> of_output_{};
};

/// So steep that the nearest row decides, unless others are nearly as near.
double weight_at(std::int64_t distance) {
  double weight = 1 / (0.4 + static_cast<double>(distance) / (256 * 256));
  for (int i = 0; i < 3; ++i) weight *= weight;
  return weight;
}

/// No split can change a bit if K fits in one tile.
std::int64_t tile_of(const TableDescription& description, const CallKind& kind) {
  return tile_width(kind.a, description.split_of(kind, {2}).scheme);
}

}  // namespace

bool Quarter::holds(const Layer& layer) const {
  const auto key = static_cast<std::uint64_t>(layer.k) << 32 | static_cast<std::uint64_t>(layer.n);
  return Random(key ^ Random(deal).next()).next() % 4 == index;
}

struct Predictor::Neighbour {
  std::int64_t distance;
  const Recorded* recorded;
  std::size_t place;  ///< in its grid
};

Predictor::Predictor(const TableDescription& description, const Rows& rows, const Setting& setting,
                     std::optional<Quarter> left_out)
    : description_(description), kind_(setting.kind), tile_(tile_of(description, kind_)) {
  const auto cells = rows.cells_of(setting);
  for (std::size_t index = 0; index < cells.size(); ++index) {
    const Layer& layer = rows.layers[index];
    if (cells[index].grid == 0 || (left_out && left_out->holds(layer))) continue;
    const Grid& grid = rows.grid_of(cells[index]);
    const Pattern& pattern = rows.pattern_of(cells[index]);
    recorded_.push_back({layer, &grid, &pattern});
    least_ = {std::min<std::int64_t>(least_.m, grid.front()),
              std::min<std::int64_t>(least_.n, layer.n), std::min<std::int64_t>(least_.k, layer.k)};
    most_ = {std::max<std::int64_t>(most_.m, grid.back()), std::max<std::int64_t>(most_.n, layer.n),
             layer.k};
    for (const Run& run : pattern) {
      if (run.heuristic.splits > 1 && layer.k > tile_)
        least_depth_ = std::clamp<std::int64_t>(layer.k / run.heuristic.splits, 1, least_depth_);
    }
  }
}

std::int64_t Predictor::most_splits(std::int64_t k) const {
  return k <= tile_ ? 1 : std::clamp<std::int64_t>(k / least_depth_, 1, max_splits);
}

/// One row of each layer, or the many M of one would crowd out the rest.
std::vector<Predictor::Neighbour> Predictor::nearest(const Shape& shape) const {
  const Place place(shape);
  const bool may_split = most_splits(shape.k) > 1;
  std::vector<Neighbour> found;
  const auto consider = [&](const Recorded& recorded) {
    const auto [k, n] = recorded.layer;
    // A layer that is too shallow to split says nothing of one that is not.
    if (may_split && most_splits(k) == 1) return;
    if (found.size() == voters && place.distance_along_k(k) >= found.back().distance) return;
    const Grid& grid = *recorded.grid;
    const auto above = std::min<std::size_t>(std::ranges::lower_bound(grid, shape.m) - grid.begin(),
                                             grid.size() - 1);
    Neighbour best{place.distance_to(Place({grid[above], n, k})), &recorded, above};
    if (above > 0 && grid[above] != shape.m) {
      const std::int64_t below = place.distance_to(Place({grid[above - 1], n, k}));
      if (below < best.distance) best = {below, &recorded, above - 1};
    }
    found.insert(std::ranges::upper_bound(found, best.distance, {}, &Neighbour::distance), best);
    if (found.size() > voters) found.pop_back();
  };
  // Outward from its own K, so that most layers are soon too far.
  const auto middle = std::ranges::lower_bound(recorded_, shape.k, {},
                                               [](const Recorded& each) { return each.layer.k; });
  for (auto up = middle, down = middle; up != recorded_.end() || down != recorded_.begin();) {
    if (up != recorded_.end()) consider(*up++);
    if (down != recorded_.begin()) consider(*--down);
  }
  return found;
}

/// A row that is split as far as its own K allows votes for as far as `k` allows.
SplitK Predictor::vote_of(const Neighbour& neighbour, std::int64_t k) const {
  const auto& [layer, grid, pattern] = *neighbour.recorded;
  Heuristic heuristic =
      std::ranges::upper_bound(*pattern, neighbour.place, {}, &Run::end)->heuristic;
  if (heuristic.splits > 1 &&
      (heuristic.splits >= most_splits(layer.k) || heuristic.splits > most_splits(k)))
    heuristic.splits = static_cast<int>(most_splits(k));
  return description_.split_of(kind_, heuristic);
}

std::optional<Prediction> Predictor::operator()(const Shape& shape) const {
  if (recorded_.empty() || std::min({shape.m, shape.n, shape.k}) < 1) return std::nullopt;
  struct Tally {
    SplitK split;
    double weight = 0;
    int votes = 0;
  };
  std::vector<Tally> tallies;
  for (const Neighbour& neighbour : nearest(shape)) {
    const SplitK split = vote_of(neighbour, shape.k);
    if (std::ranges::count(tallies, split, &Tally::split) == 0) tallies.push_back({split});
    Tally& tally = *std::ranges::find(tallies, split, &Tally::split);
    tally.weight += weight_at(neighbour.distance) * (split.count > 1 ? split_weight : 1);
    ++tally.votes;
  }
  const Tally best = tallies.empty() ? Tally{} : std::ranges::max(tallies, {}, &Tally::weight);
  const bool is_outside = shape.m < least_.m || shape.n < least_.n || shape.k < least_.k ||
                          shape.m > most_.m || shape.n > most_.n || shape.k > most_.k;
  const double confidence = std::cmp_equal(best.votes, voters) ? 0.998 : 0.3 + 0.05 * best.votes;
  return Prediction{best.split, is_outside ? confidence / 2 : confidence, is_outside};
}

namespace {

void add_scores(const TableDescription& description, const Rows& rows, const Setting& setting,
                const Quarter& left_out, PredictionScore& score) {
  const Predictor predict(description, rows, setting, left_out);
  const auto cells = rows.cells_of(setting);
  for (std::size_t index = 0; index < cells.size(); ++index) {
    if (cells[index].grid == 0 || !left_out.holds(rows.layers[index])) continue;
    for (const std::int64_t m : rows.grid_of(cells[index])) {
      const Shape shape{m, rows.layers[index].n, rows.layers[index].k};
      Heuristic recorded = rows.find(shape, setting).value_or(Heuristic{});
      if (shape.k <= tile_of(description, setting.kind)) recorded.splits = 1;
      const std::optional<Prediction> predicted = predict(shape);
      const auto count = [&](PredictionScore::Share& share) {
        ++share.rows;
        share.right +=
            predicted && predicted->split == description.split_of(setting.kind, recorded) ? 1 : 0;
      };
      count(score.all);
      if (recorded.splits > 1) count(score.split);
      if (predicted && predicted->is_confident()) count(score.confident);
    }
  }
}

}  // namespace

PredictionScore score_of(const TableDescription& description, const Rows& rows) {
  // Where few layers split, one deal's score is mostly chance.
  constexpr int deals_for_each_setting = 4;
  PredictionScore score;
  std::uint64_t deal = 0;
  for (const Setting& setting : rows.settings) {
    const CallKind& kind = setting.kind;
    if (kind.a != kind.b || setting.workspace != workspace_for(description.profiles.at(0), kind))
      continue;
    for (int left = deals_for_each_setting; left > 0; --left, ++deal) {
      for (std::uint64_t index = 0; index < 4; ++index)
        add_scores(description, rows, setting, {deal, index}, score);
    }
  }
  return score;
}

}  // namespace mmaemu::detail
