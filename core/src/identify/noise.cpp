#include "identify/noise.h"

#include <algorithm>

#include "numerics/matrices.h"
#include "support/random.h"

namespace mmaemu::detail {
namespace {

/// Sums that are exact in every order still meet operands that were scaled in fp32.
constexpr double least_noise = 0x1p-23;

/// `keys` in runs of `length`, by falling sum. A last short run stays last.
std::vector<std::int64_t> run_starts(std::span<const double> keys, std::int64_t length) {
  std::vector<double> sums(keys.size() / length);
  for (std::int64_t k = 0; k < std::ssize(sums) * length; ++k) sums[k / length] += keys[k];
  std::vector<std::int64_t> starts = descending(sums);
  if (keys.size() % length != 0) starts.push_back(std::ssize(sums));
  for (std::int64_t& start : starts) start *= length;
  return starts;
}

/// The same product with K by falling key, as far as its block scales and its groups of four allow.
Gemm reordered(Gemm gemm, std::span<const double> keys) {
  if (keys.empty()) return gemm;
  const std::int64_t scaled = info(gemm.plan->inputs().recipe).block;
  const std::int64_t block = scaled != 0 ? scaled : std::ssize(keys);
  const std::int64_t group = gemm.extras.a_positions ? 4 : 1;
  std::vector<std::int64_t> order;
  for (const std::int64_t first : run_starts(keys, block)) {
    const auto own_keys =
        keys.subspan(first, std::min<std::int64_t>(block, std::ssize(keys) - first));
    for (const std::int64_t start : run_starts(own_keys, group)) {
      for (std::int64_t i = 0; i < group; ++i) order.push_back(first + start + i);
    }
  }
  const auto reorder = [&](Matrix& matrix, std::int64_t elements_per_column) {
    std::vector<std::int64_t> sources;
    for (std::size_t k = 0; k < order.size(); k += elements_per_column)
      sources.push_back(order[k] / elements_per_column);
    matrix = build_matrix(
        matrix.format, matrix.rows, matrix.columns,
        [&](std::int64_t row, std::int64_t column) { return matrix.code(row, sources[column]); });
  };
  Extras& extras = gemm.extras;
  reorder(gemm.a, extras.a_positions ? 2 : 1);
  reorder(gemm.b, 1);
  if (extras.a_positions) reorder(*extras.a_positions, 2);
  if (extras.block_scales_a) reorder(*extras.block_scales_a, block);
  if (extras.block_scales_b) reorder(*extras.block_scales_b, block);
  return gemm;
}

/// As a kernel with no tensor core has them.
std::vector<float> sums_in_fp32(const Sample& sample) {
  const auto& [a, b] = sample.lines;
  const Window& window = sample.window;
  std::vector<float> sums;
  for (std::int64_t i = 0; i < window.rows.count; ++i) {
    for (std::int64_t j = 0; j < window.columns.count; ++j) {
      float sum = sample.examiner.gemm.start(window.row(i), window.column(j));
      for (std::int64_t k = 0; k < sample.depth; ++k)
        sum = static_cast<float>(sum + a[i * sample.depth + k] * b[j * sample.depth + k]);
      sums.push_back(sum);
    }
  }
  return sums;
}

/// For each unit, the summation with the longest chain, and the one with the most parts in 16 bits.
std::vector<const Summation*> loosest_of(const Candidates& candidates) {
  std::vector<const Summation*> loosest;
  for (const Summation& each : candidates.summations) {
    if (!each.is_yardstick) continue;
    const bool rounds = rounds_sums(each.plan);
    const auto same_unit = std::ranges::find_if(loosest, [&](const Summation* other) {
      return other->plan.unit() == each.plan.unit() && rounds_sums(other->plan) == rounds;
    });
    const auto looseness = [&](const Plan& plan) {
      return rounds ? -longest_chain(plan) : longest_chain(plan);
    };
    if (same_unit == loosest.end()) {
      loosest.push_back(&each);
    } else if (looseness(each.plan) > looseness((*same_unit)->plan)) {
      *same_unit = &each;
    }
  }
  return loosest;
}

/// Raises the noise to that of one right kernel's sums.
class NoiseMeter {
 public:
  NoiseMeter(const Sample& sample, Noise& noise) : sample_(sample), noise_(noise) {}

  void take(const std::vector<float>& sums, const Summation* summation) {
    const auto error_of = [&](const Sampled& output) {
      return output.error_of(sums[output.i * sample_.window.columns.count + output.j]);
    };
    Energy errors;
    double worst = 0;
    for (const Sampled& output : sample_.summable) {
      const double error = error_of(output);
      errors.add(error / output.size);
      worst = std::max(worst, std::abs(error / output.size));
    }
    // Where a unit seldom loses anything, what it loses then is far above the mean.
    const double level = std::max(errors.level(), worst / 7);
    if (level > noise_.level) {
      noise_.level = level;
      if (summation != nullptr) noise_.summation = summation;
    }

    std::vector<double> signed_errors;
    double shrinkage = 0;
    for (const Sampled& output : sample_.outputs) {
      shrinkage -= signed_errors.emplace_back(error_of(output)) / output.size *
                   ((output.exact - output.bias) / output.size);
    }
    if (noise_.shrinking_errors.empty() || shrinkage > most_shrinkage_) {
      most_shrinkage_ = shrinkage;
      noise_.shrinking_errors = std::move(signed_errors);
    }
  }

 private:
  const Sample& sample_;
  Noise& noise_;
  double most_shrinkage_ = 0;
};

}  // namespace

double Noise::least_product() const {
  const Unit& unit = summation->plan.unit();
  return std::ldexp(
      3, -(unit.is_amd() ? unit.result_bits : std::min(unit.term_bits, unit.result_bits)));
}

std::int64_t longest_chain(const Plan& plan) {
  const Schedule& schedule = plan.schedule();
  const std::int64_t split = schedule.splits[0].size;
  if (schedule.chunk == 0) return split + (plan.inputs().c ? 1 : 0);
  return std::min<std::int64_t>(schedule.chunk, split);
}

Noise measure_noise(const Sample& sample, const Candidates& candidates) {
  Examiner& examiner = sample.examiner;
  const std::vector<const Summation*> loosest = loosest_of(candidates);
  std::vector<double> keys = examiner.weights_along_k();
  Noise noise{.summation = loosest[0], .heaviest_first = reordered(examiner.gemm, keys)};
  NoiseMeter meter(sample, noise);
  const auto run = [&](const Gemm& data, const Window& window) {
    for (const Summation* each : loosest)
      meter.take(examiner.subject.accumulators(data, each->plan, window), each);
  };
  run(examiner.gemm, sample.window);
  run(noise.heaviest_first, sample.window);
  // More orders make up for few outputs, and for few columns, since rows are often alike.
  const Gemm part = part_of(examiner.gemm, sample.window.rows, sample.window.columns);
  Random random(0);
  const std::int64_t shuffles = std::clamp<std::int64_t>(
      std::max<std::int64_t>(1024 / (std::ssize(sample.summable) + 1), 96 / part.b.rows), 1, 16);
  for (std::int64_t shuffle = 0; shuffle < shuffles; ++shuffle) {
    for (double& key : keys) key = static_cast<double>(random.next() >> 11);
    run(reordered(part, keys), {{0, part.a.rows}, {0, part.b.rows}});
  }
  meter.take(sums_in_fp32(sample), nullptr);
  noise.level = std::max(noise.level, least_noise);
  return noise;
}

}  // namespace mmaemu::detail
