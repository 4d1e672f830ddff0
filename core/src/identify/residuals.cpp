#include "identify/residuals.h"

#include <algorithm>

namespace mmaemu::detail {

Residuals::Residuals(const Sample& of, const Noise& noise) : sample(&of) {
  const Cast& cast = of.examiner.cast;
  Energy misses;
  for (const Sampled& output : of.outputs) misses.add(cast.miss(output, output.modelled));
  const double level = std::max(misses.level(), 0x1p-23);
  std::vector<double> usual;
  for (const Sampled& output : of.outputs) {
    const double ulp = cast.ulp(output.nearest);
    values.push_back(output.value - output.nearest);
    weights.push_back(1 / (level * output.size * level * output.size + ulp * ulp / 6));
    sums.push_back(output.nearest - output.bias);
    usual.push_back(noise.level * output.size + ulp / 3);
  }
  usual_share_ = dot(usual, usual) / dot(values, values);
}

double Residuals::dot(const std::vector<double>& x, const std::vector<double>& y) const {
  double sum = 0;
  for (std::size_t i = 0; i < x.size(); ++i) sum += weights[i] * x[i] * y[i];
  return sum;
}

Residuals Residuals::without(const std::vector<double>& changes) const {
  Residuals rest = *this;
  for (std::size_t i = 0; i < changes.size(); ++i) rest.values[i] -= changes[i];
  return rest;
}

double Residuals::left_by(const std::vector<double>& changes) const {
  const std::vector<double> rest = without(changes).values;
  return dot(rest, rest) / dot(values, values);
}

std::vector<double> Residuals::centred(std::vector<double> changes) const {
  const double energy = dot(sums, sums);
  const double share = energy > 0 ? dot(changes, sums) / energy : 0;
  for (std::size_t i = 0; i < changes.size(); ++i) changes[i] -= share * sums[i];
  return changes;
}

bool Residuals::show(const std::vector<double>& changes, bool is_wrong) const {
  if (is_wrong && values.size() >= 4 && left_by(changes) < 0.05) return true;
  const std::vector<double> terms = centred(changes);
  const std::vector<double> rest = centred(values);
  const double energy = dot(terms, terms);
  const double slope = dot(terms, rest) / energy;
  // Bounded scores, so that a few large outputs cannot agree by chance.
  const auto bounded = [&](double x, std::size_t i) {
    return x / std::sqrt(x * x + 1 / weights[i]);
  };
  std::vector<double> scores;
  double agreement = 0;
  Energy agreements;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    scores.push_back(weights[i] * terms[i] * (rest[i] - slope * terms[i]));
    const double score = bounded(terms[i], i) * bounded(rest[i], i);
    agreement += score;
    agreements.add(score);
  }
  const double error = standard_error(*sample, scores) / energy;
  return energy > 1e-6 * dot(changes, changes) && std::abs(slope - 1) < 0.2 + 2 * error &&
         error < slope / 6 && agreement > 5 * std::sqrt(agreements.sum);
}

double standard_error(const Sample& sample, const std::vector<double>& scores) {
  const std::int64_t rows = sample.window.rows.count;
  std::vector<double> lines(rows + sample.window.columns.count);
  for (std::size_t i = 0; i < scores.size(); ++i) {
    lines[sample.outputs[i].i] += scores[i];
    lines[rows + sample.outputs[i].j] += scores[i];
  }
  std::array<Energy, 2> sides;
  for (std::int64_t line = 0; line < std::ssize(lines); ++line)
    sides.at(line < rows ? 0 : 1).add(lines[line]);
  return std::sqrt(std::max(sides[0].sum, sides[1].sum));
}

}  // namespace mmaemu::detail
