// Some outputs of a region, with the values whose products they sum.
#pragma once

#include "identify/outputs.h"

namespace mmaemu::detail {

struct Sampled : Output {
  std::int64_t i;  ///< its place in the window
  std::int64_t j;
};

/// A's rows and B's columns, each line after the last.
using Lines = std::array<std::vector<double>, 2>;

struct Sample {
  /// It takes up to 6,144 outputs, and fewer where K is long.
  Sample(Examiner& source, const Region& region);

  [[nodiscard]] const LineRange& range(Side side) const {
    return side == Side::a ? window.rows : window.columns;
  }

  Examiner& examiner;
  std::int64_t depth;
  Window window;
  /// The summable ones. A row or a column that repeats another is no further evidence, and is left
  /// out.
  std::vector<Sampled> summable;
  /// Those of them that are numbers within the format's range, as the nearest configuration's are.
  std::vector<Sampled> outputs;
  Lines lines;
};

/// Whether nearly every sum has products of one sign.
bool has_one_sign(const Sample& sample);

/// A mean square, whose terms are added one at a time.
struct Energy {
  double sum = 0;
  double count = 0;

  void add(double error) {
    sum += error * error;
    ++count;
  }
  /// The root of the mean square; 0 of no terms.
  [[nodiscard]] double level() const { return count > 0 ? std::sqrt(sum / count) : 0; }
};

/// Indices by falling key, and equal keys by rising index.
std::vector<std::int64_t> descending(std::span<const double> keys);

/// 0 of no values.
double median(std::span<const double> values);

}  // namespace mmaemu::detail
