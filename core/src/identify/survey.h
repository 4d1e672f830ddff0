// One pass over all outputs, which adds their errors up by row, column and tile.
#pragma once

#include "identify/noise.h"

namespace mmaemu::detail {

/// The squared errors of one part, each in its output's size.
struct PartSums {
  double excess = 0;
  double noise = 0;         ///< of a right kernel on the same outputs
  double noise_excess = 0;  ///< what the cast leaves to see of that
  double miss = 0;          ///< against the nearest configuration
};

/// The output, cut into equal rectangles.
struct Parts {
  Parts(const Problem& problem, std::int64_t rows, std::int64_t columns);

  [[nodiscard]] Region region(std::int64_t index) const;
  /// The root of the mean square. A short part at an edge counts as one with zeros.
  [[nodiscard]] double level(double sum) const {
    return std::sqrt(sum / static_cast<double>(height * width));
  }

  Region whole;
  std::int64_t height;
  std::int64_t width;
  std::int64_t across;
  std::vector<PartSums> sums;
};

/// A column's differences from the nearest configuration, weighted for their mean.
struct ColumnShift {
  double sum = 0;
  double of_noise = 0;  ///< the same for a right kernel
  double weight = 0;
  std::int64_t above = 0;  ///< outputs that are larger than the nearest configuration has them
  std::int64_t below = 0;
};

struct Survey {
  Parts whole;
  std::array<Parts, 3> parts;  ///< rows, columns and tiles
  std::vector<ColumnShift> shifts;
  double outliers_excess = 0;  ///< the sum of its squares
};

/// The most excess that a single output may have, in noises.
inline constexpr double outlier_limit = 12;

/// Sets the result's mismatches, outliers and map.
Survey survey_outputs(Examiner& examiner, const Noise& noise, Identification& result);

}  // namespace mmaemu::detail
