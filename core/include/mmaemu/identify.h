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

enum class Verdict { exact, plausible, wrong };

std::string_view name(Verdict verdict);

/// What the search varies. But for the last two, each is the field of GemmOptions that repeats the
/// call.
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

  bool operator==(const Configuration&) const = default;
};

/// `options` with the configuration in place of their target and of what the search varies.
GemmOptions configured(GemmOptions options, const Configuration& configuration);

/// Consecutive rows or columns.
struct IndexRange {
  std::int64_t from = 0;
  std::int64_t to = 0;  ///< inclusive

  bool operator==(const IndexRange&) const = default;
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
  /// The nearest one's preset, or the next whose wider bound holds; if none does, the widest.
  std::string bound;
  Places outliers;  ///< past that bound
  std::vector<Outlier> first_outliers;
  std::vector<std::string> faults;  ///< such as "the products at k = 511 are missing"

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
};

/// `out` is said to be a [M, K] times b [K, N], with the scales, extras and recipe of `options`.
/// A preset, GPU or profile among them limits the search to one preset. Throws what plan_gemm()
/// does.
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

/// The operands are the same on every platform and in every release. Throws what plan_gemm() does.
Witness distinguish(const std::string& first_preset, const std::string& second_preset,
                    Format format = Format::e4m3);

}  // namespace mmaemu
