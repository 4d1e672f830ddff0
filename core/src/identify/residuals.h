// How a sample differs from the nearest configuration, and whether a bug would explain that.
#pragma once

#include "identify/noise.h"

namespace mmaemu::detail {

/// Each vector has one element for each of the sample's outputs.
class Residuals {
 public:
  Residuals(const Sample& of, const Noise& noise);

  /// Whether a bug that changes the outputs by `changes` is there, beyond any chance. With
  /// `is_wrong`, it is enough that it leaves next to nothing.
  [[nodiscard]] bool show(const std::vector<double>& changes, bool is_wrong) const;
  /// The share of their energy that such a bug leaves unexplained.
  [[nodiscard]] double left_by(const std::vector<double>& changes) const;
  /// Whether a bug that leaves this share is the whole story, or near it.
  [[nodiscard]] bool are_explained(double left) const { return left < 0.25 + 3 * usual_share_; }
  [[nodiscard]] Residuals without(const std::vector<double>& changes) const;
  /// Less what is in proportion to the sums, which a unit's own cutting gives too.
  [[nodiscard]] std::vector<double> centred(std::vector<double> changes) const;
  /// The weighted sum of their products.
  [[nodiscard]] double dot(const std::vector<double>& x, const std::vector<double>& y) const;

  const Sample* sample;
  std::vector<double> values;
  std::vector<double> weights;  ///< one over the variance
  std::vector<double> sums;     ///< the nearest configuration's, scaled, with no bias

 private:
  double usual_share_;  ///< of their energy, which two right kernels would differ by
};

/// The standard error of the sum of `scores`, one for each of the sample's outputs. Those of one
/// row, or of one column, may err together.
double standard_error(const Sample& sample, const std::vector<double>& scores);

}  // namespace mmaemu::detail
