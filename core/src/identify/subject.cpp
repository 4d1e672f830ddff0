#include "identify/subject.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "kernel/cpu_kernels.h"
#include "kernel/queue.h"
#include "numerics/matrices.h"
#include "plan/extras.h"

namespace mmaemu::detail {

LineRange spread_over(const IndexRange& lines, std::int64_t wanted) {
  const std::int64_t total = lines.size();
  if (wanted >= total) return {lines.from, total};
  // An odd step does not meet a kernel's tiles at one place.
  const std::int64_t step = (total / wanted - 1) | 1;
  return {lines.from + (total - 1 - (wanted - 1) * step) / 2, wanted, step};
}

Subject::Subject(const Matrix& a, const Matrix& b, const Matrix& out, const GemmOptions& given,
                 const IdentifyOptions& search)
    : problem(problem_of(a, b, given.extras)), options(configured(given, {})), run_(search.run) {
  options.recipe = given.recipe;
  inputs = choose_inputs(problem, options);
  Matrix dense_b = b;
  if (const auto tables = std::exchange(options.extras.b_tables, std::nullopt)) {
    dense_b = decode_lookup({b.transposed(), *tables}).transposed();
    options.lookup_b = false;
  }
  // These presets take every format and recipe between them, and lose least.
  const bool needs_fnuz = is_fnuz(problem.a_format) || is_fnuz(out.format);
  GemmOptions accurate = configured(options, {.preset = needs_fnuz ? "cdna3" : "blackwell_native",
                                              .restart = 128,
                                              .recipe = inputs.recipe,
                                              .out_dtype = out.format});
  const Plan whole = plan_gemm(problem, accurate).plan;
  const Gemm scaled = bind_host_operands(whole, a, dense_b, options.extras);
  if (out.rows != problem.m || out.columns != problem.n || size_of(out) == 0 ||
      out.data == nullptr) {
    throw InvalidArgumentError(
        problem.m * problem.n == 0
            ? "the product is empty, so there is nothing to identify"
            : fmt::format("the output is [{}, {}], but the product is [{}, {}]", out.rows,
                          out.columns, problem.m, problem.n));
  }
  for (std::int64_t row = 0; row < problem.m; ++row)
    row_scales.push_back(scaled.line_scale(Side::a, row));
  for (std::int64_t column = 0; column < problem.n; ++column) {
    column_scales.push_back(scaled.line_scale(Side::b, column));
    biases.push_back(scaled.bias(column));
  }

  accurate.accumulate = true;
  const Plan& plan = accurate_plan_.emplace(plan_gemm(problem, accurate).plan);
  orientations_.push_back(bind_operands(plan, a, dense_b, options.extras));
  if (search.either_orientation && problem.n == problem.k && problem.n > 1 && !inputs.lookup_b) {
    orientations_.push_back(bind_operands(plan, a, dense_b.transposed(), options.extras));
  }
}

Window Subject::sample(std::int64_t rows, std::int64_t columns) const {
  const Region whole = whole_of(problem);
  return {spread_over(whole.rows, rows), spread_over(whole.columns, columns)};
}

std::vector<Window> Subject::bands() const {
  const std::int64_t most = std::max<std::int64_t>((1 << 21) / problem.n, 1);
  std::vector<Window> all;
  for (std::int64_t first = 0; first < problem.m; first += all.back().rows.count) {
    all.push_back(
        {{first, std::min({std::max<std::int64_t>(3 * first, 48), most, problem.m - first})},
         {0, problem.n}});
  }
  return all;
}

double Subject::cost(const Plan& plan, std::int64_t outputs) {
  return static_cast<double>(outputs) * static_cast<double>(plan.problem().k) * cost_of(plan);
}

std::vector<float> Subject::accumulators(const Gemm& data, const Plan& plan, const Window& window) {
  std::vector<float> sums(window.size());
  Gemm part = part_of(data, window.rows, window.columns);
  part.plan = &plan;
  part.out = reinterpret_cast<std::byte*>(sums.data());
  RunOptions running = run_;
  if (run_.progress) {
    // How much is left is not known: one whole product, and some samples, is typical.
    running.progress = [&](double fraction) {
      const double done = work_ + fraction * cost(plan, window.size());
      return run_.progress(
          done / (1 + done + cost(*gemm(false).plan, problem.m * problem.n + (1 << 16)) / 2));
    };
  }
  run_bound({std::move(part)}, running);
  work_ += cost(plan, window.size());
  return sums;
}

Matrix Subject::finish(std::vector<float> sums, const Window& window, const Ending& ending) const {
  const std::int64_t width = window.columns.count;
  std::vector<float> scales;
  std::vector<float> addends;
  for (std::int64_t i = 0; i < width; ++i) {
    scales.push_back(column_scales[window.column(i)]);
    addends.push_back(inputs.bias ? biases[window.column(i)] : ending.constants.bias);
  }
  const NewMatrix codes = allocate_matrix(ending.out.format, window.rows.count, width);
  for (std::int64_t i = 0; i < window.rows.count; ++i) {
    apply_epilogue(
        &sums[i * width], static_cast<int>(width), row_scales[window.row(i)], scales.data(),
        addends.data(), ending.constants,
        reinterpret_cast<unsigned char*>(codes.data) + i * width * ending.constants.bytes);
  }
  return codes.matrix;
}

std::vector<IndexRange> ranges_of(const std::vector<bool>& marked) {
  std::vector<IndexRange> ranges;
  for (std::int64_t index = 0; index < std::ssize(marked); ++index) {
    if (!marked[index]) continue;
    if (ranges.empty() || ranges.back().to + 1 != index) ranges.push_back({index, index});
    ranges.back().to = index;
  }
  return ranges;
}

Places PlaceCounter::places() const { return {count_, ranges_of(rows_), ranges_of(columns_)}; }

}  // namespace mmaemu::detail
