// Each output under test, beside what it should be.
#pragma once

#include <cmath>

#include "identify/search.h"

namespace mmaemu::detail {

/// But for `scale`, all is in the units of the output.
struct Output {
  double value;
  double exact;     ///< before any cast
  double nearest;   ///< what the nearest configuration gives
  double modelled;  ///< the same before its last cast
  double scale;     ///< from the accumulator to the output
  double bias;
  double norm;  ///< the root of the sum of its squared products
  /// The magnitude of its partial sums. Every error and every noise is a share of this.
  double size;
  bool is_match;     ///< it has the bits of `nearest`
  bool is_summable;  ///< its products are finite, and no order of them overflows

  /// Before any cast, had the accumulator been `sum`. One that overflows has none.
  [[nodiscard]] double error_of(double sum) const {
    return std::isfinite(sum) ? sum * scale + bias - exact : 0;
  }
};

/// The rounding of the output's format.
class Cast {
 public:
  /// `may_repeat`: an output may also be cast before its bias is added.
  Cast(Format format, bool may_repeat);

  /// To nearest even, saturating.
  [[nodiscard]] double operator()(double value) const;
  [[nodiscard]] double ulp(double value) const;
  [[nodiscard]] bool holds(double value) const { return std::abs(value) < largest_; }

  /// The least error before the cast that turns `before` into the output's value.
  [[nodiscard]] double miss(const Output& output, double before) const;
  /// The same for the exact value, with what any allowed epilogue can add. NaN is far from numbers.
  [[nodiscard]] double excess(const Output& output) const;
  /// The excess that the output would have, were it off by `error` before the cast.
  [[nodiscard]] double excess_of(Output output, double error) const {
    output.value = (*this)(output.exact + error);
    return excess(output);
  }
  /// A scaled sum as a bias meets it, where it may be cast first.
  [[nodiscard]] double before_bias(double sum) const { return may_repeat_ ? (*this)(sum) : sum; }
  /// The bias, or 0 if it is so small that a cast before it would leave nothing of it.
  [[nodiscard]] double lasting_bias(const Output& output) const {
    return may_repeat_ && std::abs(output.bias) < ulp(output.value) ? 0 : output.bias;
  }
  /// The most that a cast and an epilogue add to an error.
  [[nodiscard]] double slack(const Output& output) const;

 private:
  [[nodiscard]] double beyond(const Output& output, double before, double slack) const;

  bool may_repeat_;
  double largest_;
  double least_normal_;
  double step_;
  double reach_;  ///< how far a cast can move a value, in ulps
};

/// The accumulators of a window, row-major.
struct WindowSums {
  Window window;
  std::vector<float> exact;
  std::vector<float> modelled;
  std::vector<float> squares;
  Matrix nearest;
};

/// Finds Outputs with three GEMMs: the most accurate, the nearest, and one of the squares.
class Examiner {
 public:
  Examiner(Subject& under_test, const Fit& nearest, bool may_cast_twice);

  WindowSums sums(const Window& window);
  [[nodiscard]] Output output(const WindowSums& sums, std::int64_t i, std::int64_t j) const;

  /// For each k, how much its products count. One line that a k dominates is enough.
  [[nodiscard]] std::vector<double> weights_along_k() const;

  Subject& subject;
  const Gemm& gemm;
  Cast cast;

 private:
  struct Squares {
    Matrix codes;                 ///< rounded up, in the unit of their line
    std::vector<double> units;    ///< of the values, for each line
    std::vector<double> weights;  ///< for each k, the squares of its share in each line, summed
  };
  [[nodiscard]] Squares squares_of(Side side) const;

  Fit nearest_;
  Squares a_;
  Squares b_;
  Plan squares_plan_;
};

/// The values of a row of A or a column of B, times their block scales. What is not finite is 0.
void decode_line(const Gemm& gemm, Side side, std::int64_t line, std::span<double> values);

}  // namespace mmaemu::detail
