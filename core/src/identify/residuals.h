// How a sample differs from the nearest configuration, and whether a bug would explain that.
#pragma once

#include "identify/sample.h"

namespace mmaemu::detail {

/// Each vector has one element for each of the sample's outputs.
class Residuals {
 public:
  explicit Residuals(const Sample& of);

  /// Whether a bug that changes the outputs by `changes` is there, beyond any chance. With
  /// `is_wrong`, it is enough that it leaves next to nothing.
  [[nodiscard]] bool show(const std::vector<double>& changes, bool is_wrong) const;
  /// The share of their energy that such a bug leaves unexplained.
  [[nodiscard]] double left_by(const std::vector<double>& changes) const;
  [[nodiscard]] Residuals without(const std::vector<double>& changes) const;
  /// Less what is in proportion to the sums, which a unit's own cutting gives too.
  [[nodiscard]] std::vector<double> centred(std::vector<double> changes) const;
  /// The weighted sum of their products.
  [[nodiscard]] double dot(const std::vector<double>& x, const std::vector<double>& y) const;

  const Sample* sample;
  std::vector<double> values;
  std::vector<double> weights;  ///< one over the variance
  std::vector<double> sums;     ///< the nearest configuration's, scaled, with no bias
};

/// The standard error of the sum of `scores`, one for each of the sample's outputs. Those of one
/// row, or of one column, may err together.
double standard_error(const Sample& sample, const std::vector<double>& scores);

}  // namespace mmaemu::detail
