#include "identify/survey.h"

#include <algorithm>

#include "support/interruption.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

constexpr std::size_t most_outliers_listed = 10;
constexpr std::int64_t judged_tile = 16;
constexpr std::int64_t most_map_cells = 256;

ErrorMap empty_map(const Problem& problem) {
  ErrorMap map{.cell_rows = divide_up(problem.m, most_map_cells),
               .cell_columns = divide_up(problem.n, most_map_cells)};
  map.rows = divide_up(problem.m, map.cell_rows);
  map.columns = divide_up(problem.n, map.cell_columns);
  map.errors.resize(map.rows * map.columns);
  return map;
}

/// For each column, the run of `width` that holds it. Dividing for each output is slow.
std::vector<std::int64_t> runs_of_columns(const Problem& problem, std::int64_t width) {
  std::vector<std::int64_t> runs(problem.n);
  for (std::int64_t column = 0; column < problem.n; ++column) runs[column] = column / width;
  return runs;
}

/// The larger error of two right sums.
double larger_error(const Output& output, double first, double second) {
  const double error = std::max(output.error_of(first), output.error_of(second),
                                [](double x, double y) { return std::abs(x) < std::abs(y); });
  return output.is_summable ? error : 0;
}

}  // namespace

Parts::Parts(const Problem& problem, std::int64_t rows, std::int64_t columns)
    : whole(whole_of(problem)),
      height(std::min(rows, problem.m)),
      width(std::min(columns, problem.n)),
      across(divide_up(problem.n, width)),
      sums(divide_up(problem.m, height) * across) {}

Region Parts::region(std::int64_t index) const {
  const std::int64_t row = index / across * height;
  const std::int64_t column = index % across * width;
  return {{row, std::min(row + height - 1, whole.rows.to)},
          {column, std::min(column + width - 1, whole.columns.to)}};
}

Survey survey_outputs(Examiner& examiner, const Noise& noise, Identification& result) {
  Subject& subject = examiner.subject;
  const Problem& problem = subject.problem;
  const Cast& cast = examiner.cast;
  Survey survey{
      {problem, problem.m, problem.n},
      {{{problem, 1, problem.n}, {problem, problem.m, 1}, {problem, judged_tile, judged_tile}}},
      std::vector<ColumnShift>(problem.n)};
  ErrorMap& map = result.map = empty_map(problem);
  Parts& tiles = survey.parts[2];
  const std::vector<std::int64_t> tile_of = runs_of_columns(problem, tiles.width);
  const std::vector<std::int64_t> cell_of = runs_of_columns(problem, map.cell_columns);
  PlaceCounter mismatches(problem);
  PlaceCounter outliers(problem);
  for (const Window& band : subject.bands()) {
    const WindowSums sums = examiner.sums(band);
    const std::vector<float> worst_order =
        subject.accumulators(noise.heaviest_first, noise.summation->plan, band);
    for (std::int64_t i = 0; i < band.rows.count; ++i) {
      const std::int64_t row = band.row(i);
      PartSums* const row_of_tiles = &tiles.sums[row / tiles.height * tiles.across];
      float* const row_of_cells = &map.errors[row / map.cell_rows * map.columns];
      for (std::int64_t column = 0; column < problem.n; ++column) {
        const std::int64_t index = i * problem.n + column;
        allow_interruption(index);
        const Output output = examiner.output(sums, i, column);
        const double excess = cast.excess(output);
        const double error = larger_error(output, worst_order[index], sums.modelled[index]);
        const double own = std::abs(error) / output.size;
        const double own_excess = error != 0 ? cast.excess_of(output, error) : 0;
        const bool is_comparable =
            output.is_summable && cast.holds(output.value) && cast.holds(output.nearest);
        const double miss = is_comparable ? cast.miss(output, output.modelled) : 0;
        for (PartSums* part : {survey.whole.sums.data(), &survey.parts[0].sums[row],
                               &survey.parts[1].sums[column], &row_of_tiles[tile_of[column]]}) {
          part->excess += excess * excess;
          part->noise += own * own;
          part->noise_excess += own_excess * own_excess;
          part->miss += miss * miss;
        }
        if (is_comparable) {
          const double weight = 1 / (output.size * output.size);
          ColumnShift& shift = survey.shifts[column];
          shift.sum += weight * (output.value - output.nearest);
          shift.of_noise += weight * error;
          shift.weight += weight;
          shift.above += output.value > output.nearest ? 1 : 0;
          shift.below += output.value < output.nearest ? 1 : 0;
        }
        float& cell = row_of_cells[cell_of[column]];
        cell = std::max(cell, static_cast<float>(excess / noise.level));
        if (output.is_match) continue;

        mismatches.add(row, column);
        const double limit = std::max(outlier_limit * noise.level, 3 * own);
        if (excess <= limit) continue;
        outliers.add(row, column);
        survey.outliers_excess += excess * excess;
        if (result.first_outliers.size() < most_outliers_listed) {
          result.first_outliers.push_back(
              {row, column, output.value, output.exact, limit * output.size + cast.slack(output)});
        }
      }
    }
  }
  result.mismatches = mismatches.places();
  result.outliers = outliers.places();
  return survey;
}

}  // namespace mmaemu::detail
