// The calls on which a kernel is held against the reference before its first use.
#pragma once

#include <vector>

#include "kernel/gemm_data.h"
#include "support/random.h"

namespace mmaemu::detail {

struct Trial {
  std::int64_t k;
  Format a;
  Format b;
  /// With a recipe, it gets that recipe's scales and a bias.
  GemmOptions options;
  bool is_b_k_major = true;
  bool has_c = false;
  bool is_bell_curve = false;  ///< awkward data of a wide range would miss a kernel's quick path
};

/// Drawn from the rows of presets and recipes, so that a new row is tried too: each unit with each
/// family of formats and each way to split, each recipe, and each compression.
const std::vector<Trial>& preset_trials();

/// A trial's plan, with awkward data for m rows and n columns.
class TrialProduct {
 public:
  TrialProduct(const Trial& trial, std::int64_t m, std::int64_t n, Random& random);
  TrialProduct(const TrialProduct&) = delete;
  TrialProduct& operator=(const TrialProduct&) = delete;
  ~TrialProduct() = default;

  /// It has no output.
  [[nodiscard]] const Gemm& gemm() const { return gemm_; }
  /// The first of these outputs, [m, n], whose bits are not the reference's, if there is one.
  [[nodiscard]] std::optional<std::string> first_fault(const Matrix& out) const;

 private:
  Gemm gemm_;
  Plan plan_;
};

}  // namespace mmaemu::detail
