#include <algorithm>
#include <bit>

#include "identify/faults.h"

namespace mmaemu::detail {
namespace {

constexpr std::array epilogue_bugs{
    "the bias is added twice",
    "the bias is not added",
    "the bias is added before the scales",
    "A's scale is applied twice",
    "B's scale is applied twice",
    "both scales are applied twice",
    "A's scale is not applied",
    "B's scale is not applied",
    "neither scale is applied",
    "every sum is doubled, as if a scale's exponent were one too high",
    "every sum is halved, as if a scale's exponent were one too low"};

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
  const Sample& sample = *residuals.sample;
  const Subject& subject = sample.examiner.subject;
  std::array<std::vector<double>, epilogue_bugs.size()> changes;
  for (const Sampled& output : sample.outputs) {
    const double x = subject.row_scales[sample.window.row(output.i)];
    const double w = subject.column_scales[sample.window.column(output.j)];
    const double bias = output.bias;
    const double y = output.nearest - bias;
    const std::array<double, epilogue_bugs.size()> own{bias,
                                                       -bias,
                                                       bias * (x * w - 1),
                                                       y * (x - 1),
                                                       y * (w - 1),
                                                       y * (x * w - 1),
                                                       y * (1 / x - 1),
                                                       y * (1 / w - 1),
                                                       y * (1 / (x * w) - 1),
                                                       y,
                                                       -y / 2};
    for (std::size_t bug = 0; bug < own.size(); ++bug) changes.at(bug).push_back(own.at(bug));
  }
  std::string found;
  double least = 1;
  for (std::size_t bug = 0; bug < changes.size(); ++bug) {
    const double left = residuals.left_by(changes.at(bug));
    if (!(left < least) || !residuals.show(changes.at(bug), is_wrong)) continue;
    least = left;
    found = epilogue_bugs.at(bug);
  }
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
      const bool stands_out = others.count >= 7 && (is_wrong || are_enough) &&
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
    if (!ranges.empty()) return epilogue_bugs.at(times < 0 ? 1 : 0);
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
