#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "identify/faults.h"
#include "identify/words.h"

namespace mmaemu::detail {
namespace {

constexpr std::array bias_bugs{
    "the bias is not added", "the bias is added twice", "the bias is added before the scales",
    "each column has the previous column's bias", "each column has the next column's bias"};
constexpr std::array scale_bugs{"A's scale is applied twice",
                                "B's scale is applied twice",
                                "both scales are applied twice",
                                "A's scale is not applied",
                                "B's scale is not applied",
                                "neither scale is applied",
                                "each row has the previous row's scale",
                                "each row has the next row's scale",
                                "each column has the previous column's scale",
                                "each column has the next column's scale",
                                "the scales are rounded to bf16"};

/// An element's neighbour, round the ends.
double beside(const std::vector<float>& values, std::int64_t index, int step) {
  return values[(index + step + std::ssize(values)) % std::ssize(values)];
}

/// What each of bias_bugs, and then each of scale_bugs, does to the sample's outputs.
std::vector<std::vector<double>> changes_by_bug(const Sample& sample) {
  const Subject& subject = sample.examiner.subject;
  const Cast to_bf16(Format::bf16, false);
  std::vector<std::vector<double>> changes(bias_bugs.size() + scale_bugs.size());
  for (const Sampled& output : sample.outputs) {
    const std::int64_t row = sample.window.row(output.i);
    const std::int64_t column = sample.window.column(output.j);
    const double x = subject.row_scales[row];
    const double w = subject.column_scales[column];
    const double bias = sample.examiner.cast.lasting_bias(output);
    const auto other_bias = [&](int step) {
      return beside(subject.biases, column, step) * output.scale / (x * w) - output.bias;
    };
    const std::array<double, bias_bugs.size()> addends{-bias, bias, bias * (x * w - 1),
                                                       other_bias(-1), other_bias(1)};
    const std::array<double, scale_bugs.size()> factors{
        x,
        w,
        x * w,
        1 / x,
        1 / w,
        1 / (x * w),
        beside(subject.row_scales, row, -1) / x,
        beside(subject.row_scales, row, 1) / x,
        beside(subject.column_scales, column, -1) / w,
        beside(subject.column_scales, column, 1) / w,
        to_bf16(x) * to_bf16(w) / (x * w)};
    auto bug = changes.begin();
    for (const double addend : addends) (bug++)->push_back(addend);
    for (const double factor : factors)
      (bug++)->push_back((output.nearest - output.bias) * (factor - 1));
  }
  return changes;
}

/// Whether a change falls on a dozen rows and a dozen columns, or more. Fewer can err so by chance.
bool is_widespread(const Residuals& residuals, std::vector<double> changes) {
  const double energy = residuals.dot(changes, changes);
  for (std::size_t i = 0; i < changes.size(); ++i) changes[i] *= changes[i] * residuals.weights[i];
  return energy > 3.5 * standard_error(*residuals.sample, changes);
}

/// The energy of the outputs' misses of `before`, if the cast rounds and if it truncates.
struct CastEnergies {
  Energy rounding;
  Energy truncating;
};

CastEnergies energies_of(const Sample& sample, double Output::* before) {
  const Cast& cast = sample.examiner.cast;
  CastEnergies energies;
  for (const Sampled& output : sample.outputs) {
    const double half = std::copysign(cast.ulp(output.value) / 2, output.value);
    energies.rounding.add(cast.miss(output, output.*before));
    energies.truncating.add(cast.miss(output, output.*before - half));
  }
  return energies;
}

/// Whether outputs are about half an ulp smaller than even those of the unit's worst order.
bool shrink_by_half_an_ulp(const Sample& sample, const Noise& noise) {
  std::vector<double> scores;
  std::vector<double> squares;
  double energy = 0;
  double loss = 0;
  double own_loss = 0;
  for (std::size_t i = 0; i < sample.outputs.size(); ++i) {
    const Sampled& output = sample.outputs[i];
    const double ulp = std::copysign(sample.examiner.cast.ulp(output.exact), output.exact);
    const double spread = noise.level * output.size;
    const double weight = ulp / (2 * spread * spread + ulp * ulp / 12);
    energy += squares.emplace_back(weight * ulp);
    loss += scores.emplace_back(weight * (output.exact + noise.shrinking_errors[i] - output.value));
    own_loss -= weight * noise.shrinking_errors[i];
  }
  for (std::size_t i = 0; i < scores.size(); ++i) scores[i] -= loss / energy * squares[i];
  return loss > 0.15 * energy + 0.05 * own_loss + 4 * standard_error(sample, scores) &&
         loss < 0.75 * energy;
}

}  // namespace

std::string epilogue_fault(const Residuals& residuals, bool is_wrong) {
  const std::vector<std::vector<double>> changes = changes_by_bug(*residuals.sample);
  std::string found;
  double least = 1;
  // A later bug must do better, and a factor that is fitted much better.
  const auto consider = [&](std::vector<double> own, double factor, std::string text) {
    for (double& change : own) change *= factor;
    const double left = residuals.left_by(own);
    if (!(left * (factor == 1 ? 1.1 : 2) < least) || !residuals.are_explained(left) ||
        !residuals.show(own, is_wrong))
      return;
    least = left;
    found = std::move(text);
  };
  for (std::size_t bug = 0; bug < changes.size(); ++bug) {
    if (!is_wrong && !is_widespread(residuals, changes[bug])) continue;
    consider(changes[bug], 1,
             bug < bias_bugs.size() ? bias_bugs.at(bug) : scale_bugs.at(bug - bias_bugs.size()));
  }
  if (!is_wrong) return found;
  const auto slope_on = [&](const std::vector<double>& terms) {
    return residuals.dot(terms, residuals.values) / residuals.dot(terms, terms);
  };
  const double further_biases = slope_on(changes[1]);
  if (std::abs(further_biases) > 0.25)
    consider(changes[1], further_biases,
             "the bias is added " + rough_text(1 + further_biases) + " times");
  const double gain = slope_on(residuals.sums);
  const bool is_one_bit = std::abs(gain - 1) < 0.01 || std::abs(gain + 0.5) < 0.005;
  // Enough digits to tell the factor from 1.
  const int digits = std::clamp(2 - std::ilogb(std::abs(gain) + 1e-9) / 3, 4, 12);
  consider(residuals.sums, gain,
           fmt::format("every sum is {:.{}g} times what it should be{}", 1 + gain, digits,
                       is_one_bit ? ", as if a scale's exponent were off by one" : ""));
  return found;
}

std::string column_bias_fault(const Subject& subject, const Survey& survey, const Noise& noise,
                              bool is_wrong, std::vector<Region>& places) {
  const std::int64_t columns = subject.problem.n;
  for (const int times : {-1, 1}) {
    std::vector<bool> marked(columns);
    // The other columns show what chance does.
    Energy others;
    Energy of_noise;
    double strongest = 0;
    for (std::int64_t column = 0; column < columns; ++column) {
      const ColumnShift& shift = survey.shifts[column];
      const double bias = subject.biases[column];
      marked[column] = std::abs(shift.sum / shift.weight - times * bias) < 0.4 * std::abs(bias);
      if (marked[column] || shift.weight == 0) continue;
      others.add(shift.sum / std::sqrt(shift.weight));
      of_noise.add(shift.of_noise / std::sqrt(shift.weight));
      strongest = std::max(strongest, std::abs(shift.sum) / std::sqrt(shift.weight));
    }
    const double chance = std::max(5.5 * others.level(), 1.4 * strongest);
    const double quietness = std::fmin(others.level() / of_noise.level(), 1);
    for (std::int64_t column = 0; column < columns; ++column) {
      const auto [sum, own_noise, weight, above, below] = survey.shifts[column];
      const bool are_enough = strongest == 0
                                  ? above + below >= 4
                                  : (above - below) * (above - below) > 20 * (above + below);
      const bool stands_out = (is_wrong ? others.count >= 7 : others.count >= 15 && are_enough) &&
                              std::abs(sum) > std::max(chance * std::sqrt(weight),
                                                       2.5 * quietness * std::abs(own_noise));
      // Less would be one sum at a tie, in rows that are all alike. More would be another fault.
      const double bias = std::abs(subject.biases[column]);
      const double miss = std::sqrt(survey.parts[1].sums[column].miss / weight);
      const double usual = noise.level * std::sqrt(static_cast<double>(subject.problem.m) / weight);
      marked[column] =
          marked[column] && stands_out && miss > bias / 32 && miss < 1.5 * bias + 2 * usual;
    }
    const std::vector<IndexRange> ranges = ranges_of(marked);
    for (const IndexRange& range : ranges) places.push_back({survey.whole.whole.rows, range});
    if (!ranges.empty()) return bias_bugs.at(times < 0 ? 0 : 1);
  }
  return "";
}

std::string cast_fault(const Sample& sample, const Noise& noise) {
  const Cast& cast = sample.examiner.cast;
  const auto unexplained = std::ranges::count_if(sample.outputs, [&](const Sampled& output) {
    return cast.miss(output, output.modelled) > 0 && cast.miss(output, output.exact) > 0;
  });
  if (unexplained < 16 || cast.ulp(1) < 0x1p-20) return "";
  const CastEnergies of_nearest = energies_of(sample, &Output::modelled);
  const CastEnergies of_exact = energies_of(sample, &Output::exact);
  const double truncating = std::min(of_nearest.truncating.sum, of_exact.truncating.sum);
  const double rounding = std::min(of_nearest.rounding.sum, of_exact.rounding.sum);
  std::uint64_t binades = 0;
  for (const Sampled& output : sample.outputs)
    binades |=
        std::uint64_t{1} << ((std::ilogb(cast.ulp(output.value)) * 2 + (output.value < 0 ? 1 : 0)) &
                             63);
  // Sums that are alike, or of one sign, shrink alike. That looks like truncation but for the last
  // bit.
  const bool truncates = std::popcount(binades) < 8 || has_one_sign(sample)
                             ? truncating == 0
                             : truncating < rounding / 4 || shrink_by_half_an_ulp(sample, noise);
  return truncates ? "the output's cast truncates, where it should round to nearest even" : "";
}

}  // namespace mmaemu::detail
