// The product that is being identified, and running parts of it. All needs DefaultFloatMode.
#pragma once

#include <vector>

#include "kernel/gemm_data.h"
#include "mmaemu/identify.h"

namespace mmaemu::detail {

struct Window {
  LineRange rows;
  LineRange columns;

  [[nodiscard]] std::int64_t size() const { return rows.count * columns.count; }
  [[nodiscard]] std::int64_t row(std::int64_t index) const {
    return rows.first + index * rows.step;
  }
  [[nodiscard]] std::int64_t column(std::int64_t index) const {
    return columns.first + index * columns.step;
  }
};

/// At most `wanted` of these lines, evenly spaced.
LineRange spread_over(const IndexRange& lines, std::int64_t wanted);

inline Region whole_of(const Problem& problem) { return {{0, problem.m - 1}, {0, problem.n - 1}}; }

/// One way from accumulators to the output.
struct Ending {
  std::optional<ScaleOrder> scale_order;
  BiasOrder bias_order;
  EpilogueConstants constants;
  Matrix out;  ///< the output under test, in this ending's format
  bool is_amd;
};

class Subject {
 public:
  Subject(const Matrix& a, const Matrix& b, const Matrix& out, const GemmOptions& given,
          const IdentifyOptions& search);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  ~Subject() = default;

  /// At most so many rows and columns, spread over the output.
  [[nodiscard]] Window sample(std::int64_t rows, std::int64_t columns) const;
  /// Together they are the whole output. The first are small, so that a misfit is found early.
  [[nodiscard]] std::vector<Window> bands() const;

  /// With B as it was given, or transposed. Its plan is the most accurate one.
  [[nodiscard]] const Gemm& gemm(bool b_transposed) const {
    return orientations_.at(b_transposed ? 1 : 0);
  }
  [[nodiscard]] bool has_other_orientation() const { return orientations_.size() > 1; }

  /// Row-major, under a plan that accumulates.
  std::vector<float> accumulators(const Gemm& data, const Plan& plan, const Window& window);
  /// The codes that an ending makes of a window's accumulators.
  [[nodiscard]] Matrix finish(std::vector<float> sums, const Window& window,
                              const Ending& ending) const;

  /// So far, in products of the FP8 kernel.
  [[nodiscard]] double work() const { return work_; }
  [[nodiscard]] static double cost(const Plan& plan, std::int64_t outputs);

  Problem problem;
  Inputs inputs;        ///< as they were given
  GemmOptions options;  ///< with lookup-table B decoded
  std::vector<float> row_scales;
  std::vector<float> column_scales;
  std::vector<float> biases;

 private:
  std::optional<Plan> accurate_plan_;
  std::vector<Gemm> orientations_;
  RunOptions run_;
  double work_ = 0;
};

/// Collects the places of outputs, one at a time.
class PlaceCounter {
 public:
  explicit PlaceCounter(const Problem& problem) : rows_(problem.m), columns_(problem.n) {}

  void add(std::int64_t row, std::int64_t column) {
    ++count_;
    rows_[row] = columns_[column] = true;
  }
  [[nodiscard]] Places places() const;

 private:
  std::int64_t count_ = 0;
  std::vector<bool> rows_;
  std::vector<bool> columns_;
};

std::vector<IndexRange> ranges_of(const std::vector<bool>& marked);

}  // namespace mmaemu::detail
