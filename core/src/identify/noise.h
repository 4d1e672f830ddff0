// How far right kernels stray on the user's own data. docs/identify.md says which are run.
#pragma once

#include "identify/sample.h"

namespace mmaemu::detail {

struct Noise {
  const Summation* summation;  ///< the noisiest that is allowed
  double level = 0;            ///< the root of its errors' mean square, each in its output's size
  /// For each of the sample's outputs, the error of the order of K that shrinks them most.
  std::vector<double> shrinking_errors;
  /// The operands with their heaviest products first, which is the worst order that does not depend
  /// on the output.
  Gemm heaviest_first;

  /// The smallest product that the unit cannot cut away in good part, in an output's size.
  [[nodiscard]] double least_product() const;
};

Noise measure_noise(const Sample& sample, const Candidates& candidates);

/// The elements in a plan's longest chain. One that starts from c counts as longer than one that is
/// added to it.
std::int64_t longest_chain(const Plan& plan);

}  // namespace mmaemu::detail
