// Split-K tables: what cuBLASLt chose on one platform. docs/tables.md describes the format.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mmaemu/files.h"
#include "mmaemu/profile.h"
#include "mmaemu/schedule.h"

namespace mmaemu {

/// The newest. A table that format 1 can hold is written in that, so that every release reads it.
inline constexpr std::uint32_t table_format_version = 2;
inline constexpr std::size_t max_table_bytes = 1 << 30;  ///< unpacked, and of a CSV of rows
inline constexpr std::size_t max_description_bytes = 1 << 24;
inline constexpr std::int64_t max_table_rows = 20'000'000;

/// A call's formats, its mode of accumulation, and whether it has a bias.
struct CallKind {
  Format a = Format::e4m3;
  Format b = Format::e4m3;
  Format out = Format::fp32;
  bool fast = false;  ///< never for 16 bits, where it changes nothing
  bool bias = false;

  auto operator<=>(const CallKind&) const = default;
};

/// What cuBLASLt's choice depends on, besides the shape.
struct Setting {
  std::int64_t workspace = 0;
  CallKind kind;

  auto operator<=>(const Setting&) const = default;
};

/// "e4m3 x e5m2 -> bf16, fast", and the same with ", 1 MiB of workspace"
std::string to_string(const CallKind& kind);
std::string to_string(const Setting& setting);

struct Shape {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;

  auto operator<=>(const Shape&) const = default;
};

/// "M x N x K"
std::string to_string(const Shape& shape);

/// cuBLASLt's answer.
struct Heuristic {
  int splits = 1;             ///< SPLITK_NUM
  int custom_option = 0;      ///< CUSTOM_OPTION; a table keeps it only where the call splits
  Merge merge = Merge::wide;  ///< these two vary only in 16 bits
  KOrder k_order = KOrder::plain;

  auto operator<=>(const Heuristic&) const = default;
};

/// For one workspace, the sizes above which no call is expected to split.
struct Envelope {
  std::int64_t workspace = 0;
  bool verified = false;
  std::string evidence;
  std::int64_t k_min = 1;
  std::vector<std::int64_t> k_grid;  ///< ascending; a K takes the first that is not below it
  /// A bound on M * N for each grid K. A missing one makes no claim.
  std::map<CallKind, std::vector<std::optional<std::int64_t>>> bounds;

  [[nodiscard]] std::optional<std::int64_t> bound(const CallKind& kind, std::int64_t k) const;
};

/// A split whose output on the GPU was reproduced bit for bit.
struct VerifiedSplit {
  CallKind kind;
  SplitK split;  ///< for FP8, S is above 1

  auto operator<=>(const VerifiedSplit&) const = default;
};

/// All of a table but its rows.
struct TableDescription {
  std::string id;
  Device device;
  std::string preset;
  std::vector<Profile> profiles;
  std::map<int, Scheme> schemes;             ///< by customOption
  Scheme other_scheme = Scheme::contiguous;  ///< for other options, whose splits are unverified
  std::vector<Envelope> envelopes;
  std::vector<VerifiedSplit> verified;  ///< ascending
  std::map<std::string, std::string> provenance;

  [[nodiscard]] SplitK split_of(const CallKind& kind, const Heuristic& heuristic) const;
  /// Null if there is none for this workspace.
  [[nodiscard]] const Envelope* envelope(std::int64_t workspace) const;
};

/// How much of one setting is recorded.
struct Coverage {
  std::int64_t rows = 0;
  std::int64_t split_rows = 0;
  Shape least;  ///< in each dimension alone
  Shape most;
};

/// What a table's nearest rows say of a shape that it lacks.
struct Prediction {
  SplitK split;
  double confidence = 0;         ///< from 0 to 1
  bool is_extrapolated = false;  ///< M, N or K is outside the recorded range

  [[nodiscard]] bool is_confident() const { return confidence > 0.99; }
};

namespace detail {
struct TableData;
}

/// Immutable, and cheap to copy.
class Table {
 public:
  /// From a .zst file's bytes. Throws InvalidArgumentError unless all of it is sound.
  explicit Table(std::span<const std::byte> file);

  [[nodiscard]] const TableDescription& description() const;
  [[nodiscard]] std::span<const std::byte> file() const;
  [[nodiscard]] std::span<const Setting> settings() const;
  [[nodiscard]] Coverage coverage(const Setting& setting) const;
  [[nodiscard]] std::optional<Heuristic> find(const Shape& shape, const Setting& setting) const;
  /// Nothing if the setting has no rows. It is the same on every platform.
  [[nodiscard]] std::optional<Prediction> predict(const Shape& shape, const Setting& setting) const;
  /// Whether a setting has operands as wide as these.
  [[nodiscard]] bool has_inputs_like(Format input) const;
  /// Whether a row of this setting splits above the envelope's bound, which is then not used.
  [[nodiscard]] bool refutes_envelope(const Setting& setting) const;

  using RowVisitor = std::function<void(const Shape&, const Heuristic&)>;
  /// In order of K, N and M, for K from `k_from` to `k_to`.
  void for_each_row(const Setting& setting, const RowVisitor& visit, std::int64_t k_from = 0,
                    std::int64_t k_to = max_dimension) const;

 private:
  friend struct PredictionScore score_predictions(const Table& table);
  std::shared_ptr<const detail::TableData> data_;
};

/// The bytes of a .zst file, from a JSON description and a CSV of rows. They depend on what the
/// two say, not on their order or spelling. Throws InvalidArgumentError.
std::vector<std::byte> import_table(std::span<const std::byte> description,
                                    std::span<const std::byte> rows);

/// In the forms that import_table() reads.
void export_description(const Table& table, const ByteSink& sink);
void export_rows(const Table& table, const ByteSink& sink);

struct TableAudit {
  std::int64_t rows = 0;
  std::int64_t split_rows = 0;
  std::int64_t unverified_split_rows = 0;
  std::vector<std::string> problems;  ///< where a table contradicts itself
};

/// Reads every row, and holds it against the envelope and the verified splits.
TableAudit audit(const Table& table);

/// Counts of rows, each with how many of them were predicted rightly.
struct PredictionScore {
  struct Share {
    std::int64_t rows = 0;
    std::int64_t right = 0;
  };
  Share all;
  Share split;      ///< those that the table splits
  Share confident;  ///< those whose prediction is
};

/// Leaves out a quarter of the pairs of N and K, four times over, and predicts their rows from the
/// rest. It takes the settings with the first profile's workspace, and A and B in one format.
/// Each is dealt into quarters in four ways, so a row counts four times.
PredictionScore score_predictions(const Table& table);

}  // namespace mmaemu
