// Sums or operands that are kept in 16 bits, found by making their errors.
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "identify/faults.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

constexpr std::int64_t least_part = 16;
constexpr std::size_t most_outputs_simulated = 384;

/// To nearest even, with no limit on the exponent.
double rounded(double value, int fraction_bits) {
  const int dropped = 52 - fraction_bits;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t half = std::uint64_t{1} << (dropped - 1);
  return std::bit_cast<double>((bits + half - 1 + (bits >> dropped & 1)) >> dropped << dropped);
}

/// A kernel's steps along K, and the splits of up to 32 that are whole tiles.
std::vector<std::int64_t> part_lengths(std::int64_t depth) {
  std::vector<std::int64_t> lengths;
  const auto add = [&](std::int64_t length) {
    length = std::min(length, round_up(depth, least_part));
    if (std::ranges::count(lengths, length) == 0) lengths.push_back(length);
  };
  for (std::int64_t step = least_part; step <= 256; step *= 2) add(step);
  for (const int tile : {64, 128}) {
    for (int count = 1; count <= most_identified_splits; ++count)
      add(round_up(divide_up(depth, count), tile));
  }
  return lengths;
}

/// One way's errors on the outputs so far.
struct Simulation {
  NarrowSums way;
  bool scales_first;
  Energy errors;
  Energy distance;  ///< from the outputs
  Energy votes;  ///< one for each output that it has nearer than any right sum, or further than the
                 ///< exact
  double lead = 0;  ///< the nearer less the further
};

std::vector<Simulation> simulations_for(std::int64_t depth) {
  std::vector<Simulation> all;
  for (const std::int64_t length : part_lengths(depth)) {
    for (int choice = 0; choice < 12; ++choice) {
      all.push_back({{choice < 6 ? Format::bf16 : Format::fp16, length, divide_up(depth, length),
                      choice % 3 != 0, choice % 3 != 1},
                     choice % 6 >= 3});
    }
  }
  for (const Format format : {Format::bf16, Format::fp16})
    all.push_back({{.format = format, .rounds_operands = true}});
  return all;
}

/// As a kernel has it that dequantises both operands, and multiplies in 16 bits.
double sum_of_rounded(const Sample& sample, const Sampled& output, Format format) {
  const auto& [a, b] = sample.lines;
  const double x = sample.examiner.subject.row_scales[sample.window.row(output.i)];
  const double w = sample.examiner.subject.column_scales[sample.window.column(output.j)];
  const int bits = info(format).fraction_bits;
  double sum = 0;
  for (std::int64_t k = 0; k < sample.depth; ++k)
    sum += rounded(a[output.i * sample.depth + k] * x, bits) *
           rounded(b[output.j * sample.depth + k] * w, bits);
  return sum / (x * w);
}

/// `sums` has the exact sum before each 16 products, and at the end.
double narrow_sum(const NarrowSums& way, const std::vector<double>& sums, double scale) {
  const int bits = info(way.format).fraction_bits;
  const auto stride = static_cast<std::size_t>(way.length / least_part);
  double total = sums[0] * scale;
  for (std::size_t first = 0; first + 1 < sums.size(); first += stride) {
    const double part = (sums[std::min(first + stride, sums.size() - 1)] - sums[first]) * scale;
    total += way.rounds_parts ? rounded(part, bits) : part;
    if (way.rounds_total) total = rounded(total, bits);
  }
  return total;
}

}  // namespace

std::string NarrowSums::text() const {
  if (rounds_operands)
    return fmt::format("the operands are rounded to {} after their scales", name(format));
  if (parts == 1) return fmt::format("each sum is rounded to {} before the epilogue", name(format));
  if (rounds_total && length <= 128) {
    return fmt::format("the accumulator is {}: it is rounded after each {} products", name(format),
                       length);
  }
  return fmt::format("the partial sums of {} splits of K are {} in {}", parts,
                     rounds_total ? "added" : "stored", name(format));
}

NarrowSearch search_narrow_sums(const Sample& sample) {
  if (sample.depth == 0) return {};
  const auto& [a, b] = sample.lines;
  const Cast& cast = sample.examiner.cast;
  std::vector<Simulation> simulations = simulations_for(sample.depth);
  std::array<Energy, 3> right_distances;
  for (std::size_t index = 0; index < sample.outputs.size();
       index += (sample.outputs.size() / most_outputs_simulated) | 1) {
    const Sampled& output = sample.outputs[index];
    std::vector<double> sums{
        sample.examiner.gemm.start(sample.window.row(output.i), sample.window.column(output.j))};
    for (std::int64_t k = 0; k < sample.depth; ++k) {
      if (k % least_part == 0) sums.push_back(double{sums.back()});
      sums.back() += a[output.i * sample.depth + k] * b[output.j * sample.depth + k];
    }
    const double exact = sums.back() * output.scale;
    const std::array right_misses{cast.miss(output, exact + output.bias),
                                  cast.miss(output, cast.before_bias(exact) + output.bias),
                                  cast.miss(output, output.modelled)};
    for (std::size_t i = 0; i < right_misses.size(); ++i)
      right_distances.at(i).add(right_misses.at(i));
    for (Simulation& each : simulations) {
      const NarrowSums& way = each.way;
      const double sum = each.scales_first ? narrow_sum(way, sums, output.scale)
                         : way.rounds_operands
                             ? (sums[0] + sum_of_rounded(sample, output, way.format)) * output.scale
                             : narrow_sum(way, sums, 1) * output.scale;
      const double miss = cast.miss(output, sum + output.bias);
      each.errors.add((sum - exact) / output.size);
      each.distance.add(miss);
      const double vote = miss < std::ranges::min(right_misses) ? 1
                          : miss > right_misses[0]              ? -1
                                                                : 0;
      each.votes.add(vote);
      each.lead += vote;
    }
  }
  NarrowSearch search;
  double least = std::ranges::min(right_distances, {}, &Energy::sum).sum / 2;
  for (Simulation& each : simulations) {
    each.way.level = each.errors.level();
    search.tried.push_back(each.way);
    if (!(each.distance.sum < least && each.lead > 4 * std::sqrt(each.votes.sum))) continue;
    least = each.distance.sum;
    search.found = each.way;
  }
  return search;
}

}  // namespace mmaemu::detail
