#include "identify/sample.h"

#include <algorithm>
#include <numeric>

namespace mmaemu::detail {
namespace {

Window window_in(const Region& region, std::int64_t depth) {
  const std::int64_t outputs = std::clamp<std::int64_t>((1 << 24) / (depth + 1), 16, 48 * 128);
  const std::int64_t most_lines = std::clamp<std::int64_t>((1 << 22) / (depth + 1), 4, 512);
  const auto square_side = static_cast<std::int64_t>(std::sqrt(static_cast<double>(outputs) / 2.6));
  const LineRange rows = spread_over(
      region.rows, std::min(most_lines, std::max(square_side, outputs / region.columns.size())));
  return {rows, spread_over(region.columns, std::min(most_lines, outputs / rows.count))};
}

/// Whether each of `count` lines has the sums of an earlier one.
std::vector<bool> repeats(const std::vector<float>& sums, std::int64_t count, std::int64_t stride,
                          std::int64_t step) {
  const std::int64_t length = std::ssize(sums) / count;
  std::vector<bool> found(count);
  for (std::int64_t line = 0; line < count; ++line) {
    for (std::int64_t other = 0; other < line && !found[line]; ++other) {
      std::int64_t i = 0;
      while (i < length && sums[line * stride + i * step] == sums[other * stride + i * step]) ++i;
      found[line] = i == length;
    }
  }
  return found;
}

}  // namespace

Sample::Sample(Examiner& source, const Region& region)
    : examiner(source), depth(source.subject.problem.k), window(window_in(region, depth)) {
  const WindowSums sums = examiner.sums(window);
  const std::int64_t width = window.columns.count;
  const std::vector<bool> repeated_rows = repeats(sums.exact, window.rows.count, width, 1);
  const std::vector<bool> repeated_columns = repeats(sums.exact, width, 1, width);
  for (std::int64_t index = 0; index < window.size(); ++index) {
    const std::int64_t i = index / width;
    const std::int64_t j = index % width;
    const Sampled output{examiner.output(sums, i, j), i, j};
    if (!output.is_summable || repeated_rows[i] || repeated_columns[j]) continue;
    summable.push_back(output);
    if (examiner.cast.holds(output.value) && examiner.cast.holds(output.nearest) &&
        output.scale != 0)
      outputs.push_back(output);
  }
  for (const Side side : {Side::a, Side::b}) {
    const auto [first, count, step] = range(side);
    std::vector<double>& values = lines.at(static_cast<std::size_t>(side));
    values.resize(count * depth);
    for (std::int64_t line = 0; line < count; ++line) {
      decode_line(examiner.gemm, side, first + line * step,
                  std::span(values).subspan(line * depth, depth));
    }
  }
}

bool has_one_sign(const Sample& sample) {
  const auto& [a, b] = sample.lines;
  Energy mixed;
  for (std::size_t index = 0; index < sample.outputs.size();
       index += (sample.outputs.size() / 128) | 1) {
    const Sampled& output = sample.outputs[index];
    double sum = 0;
    double magnitudes = 0;
    for (std::int64_t k = 0; k < sample.depth; ++k) {
      const double product = a[output.i * sample.depth + k] * b[output.j * sample.depth + k];
      sum += product;
      magnitudes += std::abs(product);
    }
    if (magnitudes > 0) mixed.add(std::abs(sum) < 0.99 * magnitudes ? 1 : 0);
  }
  return mixed.sum < mixed.count / 10;
}

std::vector<std::int64_t> descending(std::span<const double> keys) {
  std::vector<std::int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  const auto comes_first = [&](std::int64_t x, std::int64_t y) {
    return keys[x] != keys[y] ? keys[x] > keys[y] : x < y;
  };
  // A heap has a tenth of the code of std::sort, which counts in the browser.
  std::ranges::make_heap(order, comes_first);
  std::ranges::sort_heap(order, comes_first);
  return order;
}

double median(std::span<const double> values) {
  return values.empty() ? 0 : values[descending(values)[values.size() / 2]];
}

}  // namespace mmaemu::detail
