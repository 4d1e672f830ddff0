#include "identify/bound.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/memory.h"

namespace mmaemu::detail {
namespace {

constexpr std::size_t most_outliers_listed = 10;

/// 2^exponent, within the range of normal doubles.
double two_to(int exponent) { return std::bit_cast<double>(std::int64_t{exponent + 1023} << 52); }

double leading_bit(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & (std::uint64_t{0x7FF} << 52));
}

Plan sketch_plan(Problem problem, Format format) {
  problem.a_format = problem.b_format = format;
  return plan_gemm(problem, {.preset = "hopper", .accumulate = true}).plan;
}

double last_place_of(const Unit& unit, double magnitude) {
  return std::max(magnitude, two_to(std::max(unit.floor, -126))) *
         two_to(-std::min(unit.term_bits, unit.result_bits));
}

/// What a correct accumulator can be off by.
struct Allowance {
  double noise;
  double typical;  ///< the most that the noise can have as its root mean square
  double drift;    ///< cutting is toward zero, so this is on the side of the given error alone
  double unsure;   ///< our own sum's error
};

/// `found` is what the accumulator seems to have been.
Allowance allowance_for(const Plan& plan, const Unit& unit, const SumProfile& profile,
                        double found) {
  const auto depth = static_cast<double>(plan.depth());
  const RecipeInfo& rule = info(plan.inputs().recipe);
  const double chains =
      rule.stage == ScaleStage::chain ? std::max(1.0, std::ceil(depth / rule.block)) : 1;
  // A sum of one sign never passes its own result, however much that falls short.
  const double reached =
      std::isfinite(profile.sum) ? std::fmin(std::abs(profile.sum), std::abs(found)) / chains : 0;
  const double wander = profile.norm / std::sqrt(chains);
  const double at_peak = last_place_of(unit, reached + profile.start + 3 * wander);
  const double in_passing = last_place_of(unit, profile.start + 3 * wander);
  const double steps = depth / unit.block;
  const double error = found - profile.sum;
  return {at_peak * (2 * std::sqrt(depth) + 1) + in_passing * steps,
          0.75 * last_place_of(unit, reached + profile.start + wander) *
              (std::sqrt(depth) + 1 + (unit.term_bits > unit.result_bits ? steps / 2 : 0)),
          (error * profile.imbalance < 0 ? at_peak * std::abs(profile.imbalance) / 2 : 0) +
              (error * profile.sum < 0 ? (at_peak - in_passing) * steps : 0),
          0x1p-23 * profile.peak() * (4 + std::sqrt(depth) + depth / 64)};
}

struct Checked {
  Outlier output;
  double excess;  ///< the error that only noise can explain, in typical ones
};

/// One output beside what it should be, both as the final cast leaves them.
class OutputCheck {
 public:
  OutputCheck(const Subject& subject, const Ending& ending)
      : subject_(subject),
        result_scale_(ending.constants.result_scale),
        least_normal_(two_to(info(ending.out.format).min_exponent())),
        half_step_(two_to(-1 - info(ending.out.format).fraction_bits)),
        largest_(decode(info(ending.out.format).largest_code, ending.out.format)) {}

  [[nodiscard]] Checked describe(std::int64_t row, std::int64_t column, double value,
                                 const SumProfile& profile, const Unit& unit) const {
    const double scale =
        double{subject_.row_scales[row]} * subject_.column_scales[column] * result_scale_;
    const double bias = subject_.biases[column] * result_scale_;
    const double scaled = profile.sum * scale;
    const double expected = scaled + bias;
    const auto [noise, typical, drift, unsure] =
        allowance_for(*subject_.gemm(false).plan, unit, profile, (value - bias) / scale);
    const double of_noise = std::abs(scale) * noise;
    const double of_sum = std::abs(scale) * (drift + unsure);
    const double of_scaling = 0x1p-22 * (std::abs(scaled) + std::abs(bias)) +
                              0x1p-149 * (1 + std::abs(profile.sum)) * std::abs(result_scale_);
    const double of_casts = half_ulp(std::min(std::abs(value), largest_)) +
                            (bias != 0 ? half_ulp(std::abs(scaled) + of_noise + of_sum) : 0);
    const double certain = of_sum + of_scaling + of_casts;
    const double excess =
        std::max(std::abs(value - expected) - certain, 0.0) / std::abs(scale * typical);
    const bool counts =
        std::abs(value) < largest_ && profile.peak() < 0x1p127 && std::isfinite(excess);
    return {{row, column, value, expected, of_noise + certain}, counts ? excess : 0};
  }

  /// The bound is statistical, so somewhat more than the nearest configuration's error passes too.
  [[nodiscard]] bool passes(const Outlier& output, const SumProfile& profile,
                            double nearest) const {
    const auto [row, column, value, expected, tolerance] = output;
    // Where partial sums can overflow, the order decides between a number, Inf and NaN.
    if (profile.peak() >= 0x1p127) return true;
    if (std::isnan(value) || std::isnan(expected))
      return std::isnan(value) && (std::isnan(expected) || std::isnan(nearest));
    if (std::isinf(expected)) return std::abs(value) >= largest_ && (value < 0) == (expected < 0);
    if (std::abs(value) >= largest_)
      return (value < 0 ? -expected : expected) + tolerance >= largest_;
    const double modelled = std::abs(nearest) < largest_ ? std::abs(nearest - expected) : 0;
    return std::abs(value - expected) <=
           std::max(tolerance, modelled + std::min(modelled, std::abs(nearest) / 4 + tolerance));
  }

 private:
  [[nodiscard]] double half_ulp(double magnitude) const {
    return std::max(leading_bit(magnitude), least_normal_) * half_step_;
  }

  const Subject& subject_;
  double result_scale_;
  double least_normal_;
  double half_step_;
  double largest_;
};

/// The nearest configuration's bound, and then each wider one under the name of one preset.
std::vector<std::pair<std::string, Unit>> distinct_bounds(const Candidates& candidates,
                                                          const Summation& nearest) {
  std::vector<std::pair<std::string, Unit>> bounds{{nearest.names[0].preset, nearest.plan.unit()}};
  const auto tightness = [](const auto& entry) {
    return std::pair(std::min(entry.second.term_bits, entry.second.result_bits),
                     entry.second.block);
  };
  for (const auto& entry : candidates.units) {
    if (tightness(entry) > tightness(bounds[0])) continue;
    const auto place = std::ranges::find_if(
        bounds, [&](const auto& other) { return tightness(other) <= tightness(entry); });
    if (place == bounds.end() || tightness(*place) != tightness(entry)) bounds.insert(place, entry);
  }
  return bounds;
}

/// Some outputs, spread over the whole, held against one unit's bound.
struct Overall {
  double excess = 0;          ///< its root mean square
  double nearest_excess = 0;  ///< the same for the nearest configuration
  double looseness = 0;       ///< the mean tolerance, over the mean output

  [[nodiscard]] bool passes() const { return excess <= std::max(1.0, 2 * nearest_excess); }
};

class SampledOutputs {
 public:
  SampledOutputs(Subject& subject, Profiler& profiler, const Fit& nearest)
      : window_(subject.sample(48, 128)),
        check_(subject, *nearest.ending),
        out_(nearest.ending->out),
        nearest_(outputs_of(subject, nearest, window_)),
        profiles_(profiler.profiles(window_)) {}

  [[nodiscard]] Overall against(const Unit& unit) const {
    constexpr std::int64_t fewest_outputs = 64;
    Overall sums;
    double sizes = 0;
    for (std::int64_t index = 0; index < window_.size(); ++index) {
      const auto [i, j] = std::pair(index / window_.columns.count, index % window_.columns.count);
      const auto checked = [&](double value) {
        return check_.describe(window_.row(i), window_.column(j), value, profiles_[index], unit);
      };
      const auto [output, excess] = checked(out_.value(window_.row(i), window_.column(j)));
      sums.excess = std::hypot(sums.excess, excess);
      sums.nearest_excess = std::hypot(sums.nearest_excess, checked(nearest_.value(i, j)).excess);
      if (!std::isfinite(output.expected + output.tolerance)) continue;
      sums.looseness += output.tolerance;
      sizes += std::abs(output.expected);
    }
    const double root = std::sqrt(static_cast<double>(window_.size()));
    return {window_.size() >= fewest_outputs ? sums.excess / root : 0, sums.nearest_excess / root,
            sizes > 0 ? sums.looseness / sizes : 0};
  }

 private:
  Window window_;
  OutputCheck check_;
  Matrix out_;
  Matrix nearest_;
  std::vector<SumProfile> profiles_;
};

}  // namespace

double last_place(const Unit& unit, const SumProfile& profile) {
  return last_place_of(unit, profile.peak());
}

Profiler::Profiler(Subject& subject, bool b_transposed)
    : subject_(subject),
      gemm_(subject.gemm(b_transposed)),
      a_(sketch(Side::a)),
      b_(sketch(Side::b)),
      signs_plan_(sketch_plan(subject.problem, Format::e4m3)),
      squares_plan_(sketch_plan(subject.problem, Format::e5m2)) {}

Profiler::Sketch Profiler::sketch(Side side) const {
  const Matrix& operand = gemm_.operand(side);
  const std::int64_t depth = subject_.problem.k;
  const NewMatrix signs = allocate_matrix(Format::e4m3, operand.rows, depth);
  const NewMatrix squares = allocate_matrix(Format::e5m2, operand.rows, depth);
  const double least_normal = two_to(info(operand.format).min_exponent());
  const std::uint32_t one = encode(1, Format::e4m3);
  Sketch result{signs.matrix, squares.matrix, {}};
  std::vector<double> sizes(depth);
  for (std::int64_t line = 0; line < operand.rows; ++line) {
    double largest = 0x1p-300;
    for (std::int64_t k = 0; k < depth; ++k) {
      const double scale = gemm_.block_scale(side, line, k);
      const double value = decode(gemm_.code(side, line, k).value_or(0), operand.format) * scale;
      const bool counts = value != 0 && std::isfinite(value);
      // A subnormal is aligned as the least normal is.
      sizes[k] = counts ? std::max(std::abs(value), least_normal * std::abs(scale)) : 0;
      largest = std::max(largest, sizes[k]);
      signs.data[line * depth + k] =
          static_cast<std::byte>(counts ? one | (value < 0 ? 0x80 : 0) : 0);
    }
    const double unit = result.units.emplace_back(leading_bit(largest) / 64);
    for (std::int64_t k = 0; k < depth; ++k) {
      const double square = std::max(sizes[k] / unit * (sizes[k] / unit), 0x1p-14);
      // The top bits of a normal double are e5m2's, but for the exponent's bias.
      const std::uint64_t code =
          ((std::bit_cast<std::uint64_t>(square) - 1) >> 50) + 1 - ((1023 - 15) << 2);
      squares.data[line * depth + k] = static_cast<std::byte>(sizes[k] != 0 ? code : 0);
    }
  }
  return result;
}

std::vector<SumProfile> Profiler::profiles(const Window& window) {
  const std::vector<float> sums = subject_.accumulators(gemm_, *gemm_.plan, window);
  const std::vector<float> signs = subject_.accumulators(
      {&signs_plan_, a_.signs, b_.signs, nullptr, false, {}}, signs_plan_, window);
  const std::vector<float> squares = subject_.accumulators(
      {&squares_plan_, a_.squares, b_.squares, nullptr, false, {}}, squares_plan_, window);
  std::vector<SumProfile> all;
  all.reserve(sums.size());
  for (std::int64_t i = 0; i < window.rows.count; ++i) {
    for (std::int64_t j = 0; j < window.columns.count; ++j) {
      const std::size_t index = all.size();
      const double norm =
          std::sqrt(double{squares[index]}) * a_.units[window.row(i)] * b_.units[window.column(j)];
      const double start = gemm_.start(window.row(i), window.column(j));
      all.push_back({sums[index], std::isfinite(start) ? std::abs(start) : 0, norm, signs[index]});
    }
  }
  return all;
}

Unit hold_against_bounds(Subject& subject, Profiler& profiler, const Candidates& candidates,
                         const Fit& nearest, Identification& result) {
  const auto bounds = distinct_bounds(candidates, *nearest.summation);
  const Matrix& out = nearest.ending->out;
  const OutputCheck check(subject, *nearest.ending);
  PlaceCounter mismatches(subject.problem);
  PlaceCounter outliers(subject.problem);
  std::size_t needed = 0;
  for (const Window& band : subject.bands()) {
    const Matrix codes = outputs_of(subject, nearest, band);
    std::vector<SumProfile> profiles;
    for (std::int64_t i = 0; i < codes.rows; ++i) {
      for (std::int64_t column = 0; column < codes.columns; ++column) {
        if (codes.code(i, column) == out.code(band.row(i), column)) continue;
        mismatches.add(band.row(i), column);
        if (profiles.empty()) profiles = profiler.profiles(band);
        const SumProfile& profile = profiles[i * codes.columns + column];
        for (;; ++needed) {
          const Outlier output = check
                                     .describe(band.row(i), column, out.value(band.row(i), column),
                                               profile, bounds[needed].second)
                                     .output;
          if (check.passes(output, profile, codes.value(i, column))) break;
          if (needed + 1 < bounds.size()) continue;
          outliers.add(output.row, column);
          if (result.first_outliers.size() < most_outliers_listed)
            result.first_outliers.push_back(output);
          break;
        }
      }
    }
  }
  const SampledOutputs sampled(subject, profiler, nearest);
  Overall overall = sampled.against(bounds[needed].second);
  while (!overall.passes() && needed + 1 < bounds.size())
    overall = sampled.against(bounds[++needed].second);
  if (outliers.places().count == 0 && !overall.passes()) {
    result.faults.push_back(
        fmt::format("the errors are {:.1f} times as large, overall, as rounding can make them",
                    overall.excess));
  } else if (outliers.places().count == 0 && overall.looseness > 0.1) {
    result.notes.push_back(
        fmt::format("on this data the bound allows {:.0f}% of a typical output, so it is a weak "
                    "test. Operands of both "
                    "signs, a shorter K and fp32 output make it stricter",
                    100 * overall.looseness));
  }
  result.mismatches = mismatches.places();
  result.outliers = outliers.places();
  result.bound = bounds[needed].first;
  return bounds[needed].second;
}

}  // namespace mmaemu::detail
