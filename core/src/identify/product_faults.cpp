#include <fmt/format.h>

#include <algorithm>

#include "identify/faults.h"
#include "identify/words.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

/// The evidence that each end of a run of k must be worth, as a logarithm of a likelihood.
constexpr double cost_of_an_end = 9;

struct StaleOperands {
  bool a;
  bool b;
  std::string_view name;
};
constexpr auto stale_operands = std::to_array<StaleOperands>(
    {{true, true, "the products"}, {true, false, "A's values"}, {false, true, "B's values"}});

/// The runs with the largest total gain, less the cost of their ends.
std::vector<bool> best_runs(const std::vector<double>& gains) {
  // How much better the best choice so far is if it ends inside a run.
  std::vector<double> leads;
  double lead = -cost_of_an_end;
  for (const double gain : gains) {
    lead = std::clamp(lead, -cost_of_an_end, cost_of_an_end) + gain - 0.01;
    leads.push_back(lead);
  }
  std::vector<bool> inside(gains.size());
  bool is_inside = false;
  for (std::size_t k = gains.size(); k-- > 0;)
    inside[k] = is_inside = leads[k] > (is_inside ? -cost_of_an_end : cost_of_an_end);
  return inside;
}

/// A bug that, at some k, adds a[k] * b[k] to each sum.
class Suspect {
 public:
  /// One side's values are `changed`.
  Suspect(const Residuals& residuals, const Noise& noise, Side side, std::vector<double> changed)
      : sample_(*residuals.sample),
        changed_(std::move(changed)),
        a_(side == Side::a ? changed_ : sample_.lines[0]),
        b_(side == Side::b ? changed_ : sample_.lines[1]),
        least_product_(noise.least_product()) {}
  Suspect(const Suspect&) = delete;
  Suspect& operator=(const Suspect&) = delete;
  ~Suspect() = default;

  /// What it does to the sample's outputs.
  [[nodiscard]] std::vector<double> changes(const std::vector<IndexRange>& runs) const {
    std::vector<double> all;
    for (const Sampled& output : sample_.outputs) {
      const double* a = &a_[output.i * sample_.depth];
      const double* b = &b_[output.j * sample_.depth];
      double sum = 0;
      for (const auto& [from, to] : runs) {
        for (std::int64_t k = from; k <= to; ++k) sum += a[k] * b[k];
      }
      all.push_back(sum * output.scale);
    }
    return all;
  }

  /// Each k is fitted alone, so the others' products are its noise. A further round fits it against
  /// what the runs that were found leave.
  [[nodiscard]] std::vector<IndexRange> find_runs(const Residuals& residuals,
                                                  bool may_be_long) const {
    std::vector<bool> inside(sample_.depth);
    for (int round = 0; round < 7 && !inside.empty(); ++round) {
      Residuals rest = residuals.without(changes(ranges_of(inside)));
      // A long run is itself a share of the sums, so it is first sought with that share left in.
      if (round > 1 || !may_be_long) rest.values = rest.centred(rest.values);
      const std::vector<double> all = gains(rest, inside);
      // In a real weight some k resemble each other, so the likeliest goes first and alone.
      if (const auto best = std::ranges::max_element(all);
          round == 0 && *best > 2 * cost_of_an_end) {
        inside[best - all.begin()] = true;
        continue;
      }
      std::vector<bool> next = best_runs(all);
      if (next == inside) break;
      inside = std::move(next);
    }
    return ranges_of(inside);
  }

 private:
  /// By how much each k's products make the outputs likelier. `rest` lacks those that are `inside`.
  [[nodiscard]] std::vector<double> gains(const Residuals& rest,
                                          const std::vector<bool>& inside) const {
    const std::int64_t depth = sample_.depth;
    const std::vector<double>& values = rest.values;
    std::vector<double> along_rest(depth);
    std::vector<double> along_sums(depth);
    std::vector<double> energies(depth);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Sampled& output = sample_.outputs[index];
      const double* a = &a_[output.i * depth];
      const double* b = &b_[output.j * depth];
      const double least = least_product_ * output.size / std::abs(output.scale);
      const double weight = rest.weights[index] * output.scale;
      const double of_rest = weight * values[index];
      const double of_sums = weight * rest.sums[index];
      const double of_energy = weight * output.scale;
      for (std::int64_t k = 0; k < depth; ++k) {
        // A right unit can cut a smaller product to nothing.
        const double product = std::abs(a[k] * b[k]) > least ? a[k] * b[k] : 0;
        along_rest[k] += product * of_rest;
        along_sums[k] += product * of_sums;
        energies[k] += product * product * of_energy;
      }
    }
    const double of_all_sums = rest.dot(rest.sums, rest.sums) + 0x1p-300;
    std::vector<double> chances;
    for (std::int64_t k = 0; k < depth; ++k) {
      energies[k] -= along_sums[k] * along_sums[k] / of_all_sums;
      if (energies[k] > 0) chances.push_back(along_rest[k] * along_rest[k] / energies[k]);
    }
    // Most k have no bug, so they show what chance does, even where outputs err together. The
    // median of a squared normal value is 0.455.
    const double variance =
        std::max({median(chances) / 0.455,
                  rest.dot(values, values) / static_cast<double>(values.size()), 1e-3});
    for (std::int64_t k = 0; k < depth; ++k)
      along_rest[k] = (along_rest[k] + (inside[k] ? 0.5 : -0.5) * energies[k]) / variance;
    return along_rest;
  }

  const Sample& sample_;
  std::vector<double> changed_;
  const std::vector<double>& a_;
  const std::vector<double>& b_;
  double least_product_;
};

/// Keeps the bug that leaves least unexplained.
class ProductSearch {
 public:
  ProductSearch(const Residuals& residuals, const Noise& noise, bool is_wrong)
      : residuals_(residuals),
        sample_(*residuals.sample),
        gemm_(sample_.examiner.gemm),
        noise_(noise),
        is_wrong_(is_wrong),
        may_be_long_(is_wrong && !has_one_sign(sample_)) {}

  std::string run() {
    const auto lost = try_factor(-1, "the products at k = {} are missing");
    const std::string if_replaced = left_ < 0.7 ? text_ + ", with other values in their place" : "";
    if (lost.size() == 1) try_stale(lost[0]);
    try_others();
    return residuals_.are_explained(left_) ? text_ : if_replaced;
  }

 private:
  void try_others() {
    const std::int64_t block = info(gemm_.plan->inputs().recipe).block;
    const auto doubled = try_factor(1, "the products at k = {} are added twice");
    if (block == 0 || !is_wrong_) return;
    if (!doubled.empty() && doubled[0].from % block == 0 && doubled[0].size() % block == 0)
      text_ += ", or their block scale's exponent is one too high";
    try_factor(-0.5,
               "the products at k = {} are halved: their block scale's exponent is one too low");
    for (const Side side : {Side::a, Side::b}) {
      for (const int step : {-1, 1}) {
        try_other_scale(side, 0, step, block);
        try_other_scale(side, step, 0, block);
      }
    }
  }

  [[nodiscard]] bool is_settled() const { return left_ < 0.05; }
  [[nodiscard]] const std::vector<double>& values_of(Side side) const {
    return sample_.lines.at(static_cast<std::size_t>(side));
  }

  /// Its runs, if it is the best so far. They take the place of "{}" in the text.
  std::vector<IndexRange> consider(Side side, std::vector<double> changed,
                                   const std::string& text) {
    const Suspect suspect(residuals_, noise_, side, std::move(changed));
    std::vector<IndexRange> runs = suspect.find_runs(residuals_, may_be_long_);
    const std::vector<double> changes = suspect.changes(runs);
    if (runs.empty() || !(residuals_.left_by(changes) < left_) ||
        !residuals_.show(changes, is_wrong_))
      return {};
    left_ = residuals_.left_by(changes);
    text_ = fmt::format(fmt::runtime(text), ranges_text(runs));
    return runs;
  }

  std::vector<IndexRange> try_factor(double factor, const char* text) {
    if (is_settled()) return {};
    std::vector<double> changed = values_of(Side::a);
    for (double& value : changed) value *= factor;
    return consider(Side::a, std::move(changed), text);
  }

  /// A pipeline's buffer can still hold the operands of some steps before.
  void try_stale(const IndexRange& lost) {
    // What takes their place is noise to the fit that found them, so their ends are uncertain.
    const IndexRange run{(lost.from + 7) / 16 * 16,
                         std::min((lost.to + 9) / 16 * 16, sample_.depth) - 1};
    if (run.size() <= 0) return;
    const auto& [a, b] = sample_.lines;
    const std::int64_t stride = round_up(run.size(), 16);
    for (std::int64_t back = stride; back <= std::min(run.from, 6 * stride); back += stride) {
      for (const auto& [is_a_stale, is_b_stale, name] : stale_operands) {
        if (is_settled()) return;
        const std::int64_t of_a = is_a_stale ? back : 0;
        const std::int64_t of_b = is_b_stale ? back : 0;
        std::vector<double> changes;
        for (const Sampled& output : sample_.outputs) {
          const std::int64_t i = output.i * sample_.depth;
          const std::int64_t j = output.j * sample_.depth;
          double sum = 0;
          for (std::int64_t k = run.from; k <= run.to; ++k)
            sum += a[i + k - of_a] * b[j + k - of_b] - a[i + k] * b[j + k];
          changes.push_back(sum * output.scale);
        }
        if (!(residuals_.left_by(changes) < left_ / 2)) continue;
        left_ = residuals_.left_by(changes);
        const IndexRange source{run.from - back, run.to - back};
        text_ = fmt::format("{} at k = {} are stale: they are those of k = {}", name,
                            ranges_text({&run, 1}), ranges_text({&source, 1}));
      }
    }
  }

  /// Each block has the scale that is so many rows and columns on in its matrix of scales.
  void try_other_scale(Side side, int down, int along, std::int64_t block) {
    const auto& scales =
        side == Side::a ? gemm_.extras.block_scales_a : gemm_.extras.block_scales_b;
    if (is_settled() || !scales) return;
    const auto [first, count, step] = sample_.range(side);
    std::vector<double> changed = values_of(side);
    for (std::int64_t line = 0; line < count; ++line) {
      const std::int64_t row = scale_row(*scales, gemm_.operand(side).rows, first + line * step);
      double factor = 0;
      for (std::int64_t k = 0; k < sample_.depth; ++k) {
        if (k % block == 0) {
          factor =
              scales->value(std::clamp<std::int64_t>(row + down, 0, scales->rows - 1),
                            std::clamp<std::int64_t>(k / block + along, 0, scales->columns - 1)) /
                  scales->value(row, k / block) -
              1;
        }
        changed[line * sample_.depth + k] *= std::isfinite(factor) ? factor : 0;
      }
    }
    const char* neighbour = side == Side::a ? "row's" : "column's";
    consider(side, std::move(changed),
             fmt::format("{}'s block scales are off by one: at k = {{}}, each block has the {} {}",
                         side == Side::a ? "A" : "B", down + along < 0 ? "previous" : "next",
                         down == 0 ? "block's" : neighbour));
  }

  const Residuals& residuals_;
  const Sample& sample_;
  const Gemm& gemm_;
  const Noise& noise_;
  bool is_wrong_;
  bool may_be_long_;
  std::string text_;
  double left_ = 1;
};

}  // namespace

std::string product_fault(const Residuals& residuals, const Noise& noise, bool is_wrong) {
  if (!(residuals.dot(residuals.values, residuals.values) > 0)) return "";
  return ProductSearch(residuals, noise, is_wrong).run();
}

}  // namespace mmaemu::detail
