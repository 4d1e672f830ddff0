// Predicting a split from a table's nearest rows. docs/profiles.md gives the method and its scores.
#pragma once

#include "splitk/rows.h"

namespace mmaemu::detail {

/// One of the four parts into which a seeded deal puts the layers.
struct Quarter {
  std::uint64_t deal;
  std::uint64_t index;

  [[nodiscard]] bool holds(const Layer& layer) const;
};

/// For one setting. It borrows the description and the rows.
class Predictor {
 public:
  /// The layers that `left_out` holds are taken as not recorded.
  Predictor(const TableDescription& description, const Rows& rows, const Setting& setting,
            std::optional<Quarter> left_out = {});

  /// Nothing if there are no rows.
  std::optional<Prediction> operator()(const Shape& shape) const;

 private:
  struct Recorded {
    Layer layer;
    const Grid* grid;
    const Pattern* pattern;
  };
  struct Neighbour;

  /// No recorded split has less of K than `least_depth_`.
  [[nodiscard]] std::int64_t most_splits(std::int64_t k) const;
  [[nodiscard]] std::vector<Neighbour> nearest(const Shape& shape) const;
  [[nodiscard]] SplitK vote_of(const Neighbour& neighbour, std::int64_t k) const;

  const TableDescription& description_;
  CallKind kind_;
  std::vector<Recorded> recorded_;  ///< by K
  std::int64_t tile_;
  std::int64_t least_depth_ = max_dimension;
  Shape least_{max_dimension, max_dimension, max_dimension};
  Shape most_;
};

/// As score_predictions().
PredictionScore score_of(const TableDescription& description, const Rows& rows);

}  // namespace mmaemu::detail
