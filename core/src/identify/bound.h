// How far a correct kernel's output can be from the exact product. docs/identify.md derives it.
#pragma once

#include <cmath>

#include "identify/search.h"

namespace mmaemu::detail {

/// What the bound needs to know of one output's products.
struct SumProfile {
  double sum;
  double start;      ///< the magnitude of c
  double norm;       ///< the root of the sum of their squares
  double imbalance;  ///< the number of positive ones, less that of negative ones

  /// What its partial sums stay below.
  [[nodiscard]] double peak() const {
    return (std::isfinite(sum) ? std::abs(sum) : 0) + start + 3 * norm;
  }
};

/// The last place that a unit keeps of a partial sum at the peak.
double last_place(const Unit& unit, const SumProfile& profile);

/// Finds profiles with three GEMMs: of the values, of their squares and of their signs.
class Profiler {
 public:
  Profiler(Subject& subject, bool b_transposed);

  /// Row-major.
  std::vector<SumProfile> profiles(const Window& window);

 private:
  struct Sketch {
    Matrix signs;
    Matrix squares;             ///< rounded up, in the unit of their line
    std::vector<double> units;  ///< of the values, for each line
  };
  [[nodiscard]] Sketch sketch(Side side) const;

  Subject& subject_;
  const Gemm& gemm_;
  Sketch a_;
  Sketch b_;
  Plan signs_plan_;
  Plan squares_plan_;
};

/// Sets the mismatches, the bound and the outliers, and a fault if the errors are too large as a
/// whole. Returns the unit whose bound it is.
Unit hold_against_bounds(Subject& subject, Profiler& profiler, const Candidates& candidates,
                         const Fit& nearest, Identification& result);

}  // namespace mmaemu::detail
