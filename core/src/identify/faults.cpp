#include "identify/faults.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "identify/words.h"

namespace mmaemu::detail {
namespace {

constexpr std::int64_t most_products_fitted = 1 << 24;
constexpr int fewest_outputs_fitted = 16;

/// Least squares for residual = slope * term.
class LineFit {
 public:
  void add(double term, double residual) {
    const double square = term * term;
    ++count_;
    tt_ += square;
    tr_ += term * residual;
    rr_ += residual * residual;
    tttt_ += square * square;
    tttr_ += square * term * residual;
    ttrr_ += square * residual * residual;
  }

  /// The share of the residuals' energy that is left with this slope.
  [[nodiscard]] double unexplained(double slope) const {
    return (rr_ - 2 * slope * tr_ + slope * slope * tt_) / rr_;
  }

  /// Either it leaves next to nothing, or it is over nine standard errors from no slope.
  [[nodiscard]] bool shows(double wanted) const {
    const double slope = tr_ / tt_;
    const double effective_count = tt_ * tt_ / tttt_;
    const double variance = (ttrr_ - 2 * slope * tttr_ + slope * slope * tttt_) / (tt_ * tt_);
    if (count_ >= fewest_outputs_fitted && effective_count >= 2 && unexplained(wanted) < 0.01)
      return true;
    return std::abs(slope - wanted) <= 0.25 && effective_count >= 12 && variance < 0.08 * 0.08;
  }

 private:
  int count_ = 0;
  double tt_ = 0;
  double tr_ = 0;
  double rr_ = 0;
  double tttt_ = 0;
  double tttr_ = 0;
  double ttrr_ = 0;
};

struct Point {
  double term;
  double residual;
  double common;  ///< what all outputs gain or lose in proportion to, when sums are cut
};

/// Fits what is left of the terms and the residuals once their common part is taken out.
LineFit fit_beside_common(const std::vector<Point>& points) {
  Point along{};
  for (const auto& [term, residual, common] : points)
    along = {along.term + term * common, along.residual + residual * common,
             along.common + common * common};
  LineFit fit;
  for (const auto& [term, residual, common] : points) {
    const double share = along.common > 0 ? common / along.common : 0;
    fit.add(term - share * along.term, residual - share * along.residual);
  }
  return fit;
}

/// One sampled output, before any scale of the result.
struct Sampled {
  std::int64_t i;  ///< its place in the window
  std::int64_t j;
  double nearest;
  double residual;
  double last_place;  ///< of its accumulator
};

std::vector<Sampled> sample_outputs(Subject& subject, Profiler& profiler, const Fit& nearest,
                                    const Unit& unit, const Window& window) {
  const Ending& ending = *nearest.ending;
  const Matrix codes = outputs_of(subject, nearest, window);
  const std::vector<SumProfile> profiles = profiler.profiles(window);
  const double largest = decode(info(codes.format).largest_code, codes.format);
  const double result_scale = ending.constants.result_scale;
  std::vector<Sampled> samples;
  for (std::int64_t i = 0; i < codes.rows; ++i) {
    for (std::int64_t j = 0; j < codes.columns; ++j) {
      const double value = ending.out.value(window.row(i), window.column(j));
      const double modelled = codes.value(i, j);
      if (!(std::abs(value) < largest && std::abs(modelled) < largest)) continue;
      samples.push_back({i, j, modelled / result_scale, (value - modelled) / result_scale,
                         last_place(unit, profiles[i * codes.columns + j])});
    }
  }
  return samples;
}

std::optional<std::string> epilogue_fault(const Subject& subject, const Window& window,
                                          const std::vector<Sampled>& samples,
                                          double most_unexplained) {
  constexpr std::array names{"A's scale is applied twice",
                             "B's scale is applied twice",
                             "both scales are applied twice",
                             "A's scale is not applied",
                             "B's scale is not applied",
                             "neither scale is applied",
                             "the bias is added twice",
                             "the bias is not added",
                             "the bias is added before the scales"};
  std::array<LineFit, names.size()> fits;
  for (const Sampled& sample : samples) {
    const double x = subject.row_scales[window.row(sample.i)];
    const double w = subject.column_scales[window.column(sample.j)];
    const double bias = subject.biases[window.column(sample.j)];
    const double y = sample.nearest - bias;
    const std::array changes{
        y * (x - 1),           y * (w - 1), y * (x * w - 1), y * (1 / x - 1),   y * (1 / w - 1),
        y * (1 / (x * w) - 1), bias,        -bias,           bias * (x * w - 1)};
    for (std::size_t fault = 0; fault < fits.size(); ++fault)
      fits[fault].add(changes[fault], sample.residual);
  }
  std::optional<std::string> best;
  double least = most_unexplained;
  for (std::size_t fault = 0; fault < fits.size(); ++fault) {
    if (!(fits[fault].unexplained(1) < least)) continue;
    least = fits[fault].unexplained(1);
    best = names[fault];
  }
  return best;
}

/// A bias that hides in the noise shows in the means of the columns.
std::optional<std::string> bias_fault(const Subject& subject, const Window& window,
                                      const std::vector<Sampled>& samples) {
  std::vector<Point> columns(window.columns.count);
  for (const Sampled& sample : samples) {
    const double bias = subject.biases[window.column(sample.j)];
    Point& sums = columns[sample.j];
    sums = {sums.term + bias, sums.residual + sample.residual, sums.common + sample.nearest - bias};
  }
  const LineFit fit = fit_beside_common(columns);
  if (fit.shows(-1)) return "the bias is not added";
  return fit.shows(1) ? std::optional<std::string>("the bias is added twice") : std::nullopt;
}

std::vector<LineFit> fit_products(const Subject& subject, const Gemm& gemm, const Window& window,
                                  const std::vector<Sampled>& samples) {
  const std::int64_t depth = subject.problem.k;
  const auto decoded = [&](Side side, const LineRange& lines) {
    std::vector<double> values;
    values.reserve(static_cast<std::size_t>(lines.count * depth));
    for (std::int64_t index = 0; index < lines.count * depth; ++index) {
      values.push_back(
          gemm.scaled_value(side, lines.first + index / depth * lines.step, index % depth));
    }
    return values;
  };
  const std::vector<double> a = decoded(Side::a, window.rows);
  const std::vector<double> b = decoded(Side::b, window.columns);
  std::vector<Point> outputs;
  for (const Sampled& sample : samples) {
    const double unit = double{subject.row_scales[window.row(sample.i)]} *
                        subject.column_scales[window.column(sample.j)] * sample.last_place;
    outputs.push_back({0, sample.residual / unit,
                       (sample.nearest - subject.biases[window.column(sample.j)]) / unit});
  }
  std::vector<LineFit> fits;
  std::vector<Point> points;
  for (std::int64_t k = 0; k < depth; ++k) {
    points.clear();
    for (std::size_t index = 0; index < samples.size(); ++index) {
      const Sampled& sample = samples[index];
      const double term = a[sample.i * depth + k] * b[sample.j * depth + k] / sample.last_place;
      // A correct unit can cut a smaller product to nothing.
      if (std::abs(term) > 4 && std::isfinite(outputs[index].residual + outputs[index].common))
        points.push_back({term, outputs[index].residual, outputs[index].common});
    }
    fits.push_back(fit_beside_common(points));
  }
  return fits;
}

}  // namespace

std::vector<std::string> find_faults(Subject& subject, Profiler& profiler, const Fit& nearest,
                                     const Unit& unit, bool has_outliers) {
  const std::int64_t outputs =
      std::clamp<std::int64_t>(most_products_fitted / (subject.problem.k + 1), 1, 4096);
  const std::int64_t rows =
      std::min(subject.problem.m,
               std::max(outputs / subject.problem.n,
                        static_cast<std::int64_t>(std::sqrt(static_cast<double>(outputs)))));
  const Window window = subject.sample(rows, outputs / rows);
  const std::vector<Sampled> samples = sample_outputs(subject, profiler, nearest, unit, window);
  // An output within the bound takes more evidence to be called wrong.
  if (samples.size() >= (has_outliers ? 4 : fewest_outputs_fitted)) {
    if (const auto fault = epilogue_fault(subject, window, samples, has_outliers ? 0.01 : 0.001))
      return {*fault};
  }
  if (samples.size() < fewest_outputs_fitted) return {};
  if (const auto fault = bias_fault(subject, window, samples)) return {*fault};

  const std::vector<LineFit> fits =
      fit_products(subject, subject.gemm(nearest.summation->b_transposed), window, samples);
  std::vector<std::string> faults;
  for (const int slope : {-1, 1}) {
    std::vector<bool> shown;
    shown.reserve(fits.size());
    for (const LineFit& fit : fits) shown.push_back(fit.shows(slope));
    if (const auto ranges = ranges_of(shown); !ranges.empty()) {
      faults.push_back("the products at k = " + ranges_text(ranges) +
                       (slope < 0 ? " are missing" : " are added twice"));
    }
  }
  return faults;
}

}  // namespace mmaemu::detail
