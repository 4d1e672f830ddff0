// Which modelled hardware gave an output, or how far it is from all of them. See docs/identify.md.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/gemm.h"
#include "mmaemu/operand.h"

namespace mmaemu {

inline constexpr int most_identified_splits = 32;

/// From best to worst. Only the first two are a pass.
enum class Verdict { exact, plausible, inconclusive, wrong };

std::string_view name(Verdict verdict);

/// What the search varies. But for b_transposed and tf32_rounding, each is the field of GemmOptions
/// that repeats the call.
struct Configuration {
  std::string preset;
  bool fast = false;
  std::optional<int> restart;
  SplitK split;
  Recipe recipe = Recipe::tensorwise;
  std::optional<ScaleOrder> scale_order;
  BiasOrder bias_order = BiasOrder::fused;
  Format out_dtype = Format::fp32;
  bool b_transposed = false;  ///< it takes the transpose of the B that was given, which is square
  /// How the operands' values became tf32, where that changed any. identify() itself takes codes.
  std::optional<Tf32Rounding> tf32_rounding;
  Format accumulator = Format::fp32;

  bool operator==(const Configuration&) const = default;
};

/// `options` with the configuration in place of their target and of what the search varies.
GemmOptions configured(GemmOptions options, const Configuration& configuration);

/// Consecutive rows or columns.
struct IndexRange {
  std::int64_t from = 0;
  std::int64_t to = 0;  ///< inclusive

  [[nodiscard]] std::int64_t size() const { return to - from + 1; }
  bool operator==(const IndexRange&) const = default;
};

/// A rectangle of outputs.
struct Region {
  IndexRange rows;
  IndexRange columns;

  [[nodiscard]] bool has(std::int64_t row, std::int64_t column) const {
    return rows.from <= row && row <= rows.to && columns.from <= column && column <= columns.to;
  }
  bool operator==(const Region&) const = default;
};

/// Some of the outputs, with every row and column that has one.
struct Places {
  std::int64_t count = 0;
  std::vector<IndexRange> rows;
  std::vector<IndexRange> columns;
};

struct Outlier {
  std::int64_t row = 0;
  std::int64_t column = 0;
  double value = 0;
  double expected = 0;
  double tolerance = 0;
};

/// The smallest error that would have failed, as a share of the outputs' root mean square.
struct Sharpness {
  double overall = 0;  ///< if every output has it
  double part = 0;     ///< if those of one row, column or 16 x 16 tile have it
  double output = 0;   ///< if one has it
};

/// The output in up to 256 x 256 cells.
struct ErrorMap {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t cell_rows = 1;  ///< the outputs that a cell stands for
  std::int64_t cell_columns = 1;
  /// Row-major: each cell's largest error that the cast does not explain, in noises.
  std::vector<float> errors;
};

struct Identification {
  Verdict verdict = Verdict::exact;
  std::int64_t outputs = 0;
  int configurations = 0;  ///< how many were tried
  /// Each reproduces every output. Recorded hardware comes first.
  std::vector<Configuration> matches;
  /// These fit every output that they were tried on, but were not tried on all.
  std::vector<Configuration> unconfirmed;

  /// The rest is for an output with no match.
  std::optional<Configuration> nearest;
  Places mismatches;  ///< against the nearest
  /// The summation whose noise set the limits, such as "hopper, fast".
  std::string bound;
  Places outliers;  ///< each past the limit for one output
  std::vector<Outlier> first_outliers;
  std::vector<std::string> faults;  ///< such as "the products at k = 511 are missing"
  std::vector<Region> places;       ///< where the fault is, unless it is all over
  std::optional<Sharpness> sharpness;
  ErrorMap map;

  std::string ambiguity;  ///< in what several matches differ; it is among the notes too
  std::vector<std::string> notes;
  std::vector<Warning> warnings;  ///< those of the first match's plan
};

struct IdentifyOptions {
  /// An fp32 `out` may have been widened from a format of 16 bits, if that holds all its values and
  /// they are too many for that to be chance.
  bool may_be_widened = false;
  /// Confirm every configuration, however long that takes.
  bool exhaustive = false;
  RunOptions run;  ///< its progress is an estimate
  /// A square B is tried as its transpose too.
  bool either_orientation = true;
  /// The parts of a contract that are GemmOptions' defaults, and so need stating.
  bool slow = false;
  bool fused_bias = false;
  bool fp32_accumulator = false;
};

/// `out` is said to be a [M, K] times b [K, N], with the scales, extras and recipe of `options`.
/// The rest of them is the kernel's contract: a target, `fast`, `restart`, a SplitK, a merge, an
/// accumulator and each order narrow the search and the limits to what they say. Throws what
/// plan_gemm() does.
Identification identify(const Matrix& a, const Matrix& b, const Matrix& out,
                        const GemmOptions& options = {}, const IdentifyOptions& search = {});

/// One short GEMM on which two presets disagree, for a real GPU to decide between them.
struct Witness {
  Matrix a;  ///< [128, 64]
  Matrix b;  ///< [N, K] = [128, 64]
  /// In fp32, from fast accumulation with no split.
  Matrix first_output;
  Matrix second_output;
  std::int64_t differing = 0;  ///< outputs; 0 if the presets have the same arithmetic
};

/// The format is by default the first that both have of e4m3, e4m3fnuz, bf16 and fp16.
/// The operands are the same on every platform and in every release. Throws what plan_gemm() does.
Witness distinguish(const std::string& first_preset, const std::string& second_preset,
                    std::optional<Format> format = {});

}  // namespace mmaemu
