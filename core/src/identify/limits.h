// The limits that the noise sets, the parts that are past them, and how sharp they are.
#pragma once

#include "identify/survey.h"

namespace mmaemu::detail {

class Limits {
 public:
  Limits(const Survey& survey, const Noise& noise);

  /// The level of all the excess, in noises.
  [[nodiscard]] double overall() const;
  [[nodiscard]] bool pass_overall() const { return overall() * noise_ <= whole_; }
  [[nodiscard]] bool pass(const Places& outliers) const;
  /// The fewest outputs that hold what stands out. None if the errors are all over.
  [[nodiscard]] std::vector<Region> places(const Places& outliers) const;
  /// The level of the excess in a region that places() gave, in noises.
  [[nodiscard]] double level_in(const Sample& sample) const;

  [[nodiscard]] Sharpness sharpness(const Sample& sample) const;
  /// Why the usual bugs could pass on this data, if they could.
  [[nodiscard]] const char* blindness(const Sample& sample) const;

 private:
  const Survey& survey_;
  double noise_;
  double whole_;
  std::array<double, 3> of_parts_{};
  std::array<double, 3> medians_{};
};

}  // namespace mmaemu::detail
