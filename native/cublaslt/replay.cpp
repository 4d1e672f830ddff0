#include "cublaslt/replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "cublaslt/algorithms.h"
#include "mmaemu/diff.h"
#include "mmaemu/generate.h"
#include "mmaemu/scaled_mm.h"
#include "numerics/matrices.h"
#include "splitk/text_forms.h"

namespace mmaemu::cuda {
namespace {

/// A replay stays within some seconds on a CPU.
constexpr double most_replayed_products = 0x1p36;

double products_of(const detail::Row& row) {
  return static_cast<double>(row.shape.m * row.shape.n) * static_cast<double>(row.shape.k);
}

/// For each customOption of a combination, its smallest row that has enough outputs to show a
/// split.
using Samples = std::map<VerifiedSplit, std::map<int, detail::Row>>;

const Profile* profile_with(const TableDescription& description, const Setting& setting) {
  const auto found = std::ranges::find(
      description.profiles, setting.workspace,
      [&](const Profile& each) { return detail::workspace_for(each, setting.kind); });
  return found != description.profiles.end() ? &*found : nullptr;
}

Samples sample_rows(const Table& table) {
  const TableDescription& description = table.description();
  const auto rank = [](const detail::Row& row) {
    return std::pair(row.shape.m * row.shape.n < 4096, products_of(row));
  };
  Samples samples;
  for (const Setting& setting : table.settings()) {
    if (profile_with(description, setting) == nullptr) continue;
    table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
      const detail::Row row{setting, shape, heuristic};
      auto& options = samples[{setting.kind, description.split_of(setting.kind, heuristic)}];
      if (products_of(row) > most_replayed_products) return;
      detail::Row& kept = options.try_emplace(heuristic.custom_option, row).first->second;
      if (rank(row) < rank(kept)) kept = row;
    });
  }
  return samples;
}

/// With a large first chunk, which the last cancels in a product of two of these, and small values
/// between. What is left then depends on the order of the sum, even in slow mode or in 8 bits.
Matrix cancelling(const Matrix& seeded, double last_sign) {
  constexpr std::int64_t chunk = 128;
  const std::int64_t last = (seeded.columns / chunk - 1) * chunk;
  return detail::build_matrix(
      seeded.format, seeded.rows, seeded.columns, [&](std::int64_t row, std::int64_t k) {
        if (k >= last && k < last + chunk)
          return encode(64 * last_sign * seeded.value(row, k - last), seeded.format);
        return encode(seeded.value(row, k) * (k < chunk ? 64 : 0.125), seeded.format);
      });
}

/// The same within each 128 of K, so that it shows whatever a merge rounds away.
Matrix cancelling_often(const Matrix& seeded, double last_sign) {
  return detail::build_matrix(
      seeded.format, seeded.rows, seeded.columns, [&](std::int64_t row, std::int64_t k) {
        const std::int64_t place = k % 128;
        if (place >= 96) return encode(64 * last_sign * seeded.value(row, k - 96), seeded.format);
        const bool is_large = place < 32 && k + 96 < seeded.columns;
        return encode(seeded.value(row, k) * (is_large ? 64 : 0.125), seeded.format);
      });
}

/// A real GEMM of one row, on seeded data.
class RealProduct {
 public:
  RealProduct(const TableDescription& description, const detail::Row& row, bool cancels)
      : preset_(description.preset),
        call_(call_for(description, row, cancels)),
        result_(run_cublaslt(call_)) {}

  [[nodiscard]] const Heuristic& chosen() const { return result_.algorithm.heuristic; }

  /// Among those of the first `rows` rows.
  [[nodiscard]] std::int64_t mismatches_under(const SplitK& split,
                                              std::int64_t rows = max_dimension) const {
    const CallKind& kind = call_.setting.kind;
    const GemmOptions options{.preset = preset_,
                              .fast = kind.fast,
                              .splitk = split,
                              .out_dtype = kind.out,
                              .scale_a = call_.scales_a[0],
                              .scale_b = call_.scales_b[0],
                              .extras = {call_.bias}};
    const detail::LineRange first{0, std::min(rows, call_.a.rows)};
    return diff(rows_in(result_.out, first),
                scaled_mm(rows_in(call_.a, first), call_.b.transposed(), options).output)
        .mismatches();
  }

 private:
  static CublasCall call_for(const TableDescription& description, const detail::Row& row,
                             bool cancels) {
    const auto [m, n, k] = row.shape;
    const CallKind& kind = row.setting.kind;
    CublasCall call{random_matrix(m, k, kind.a, 0, 0), random_matrix(n, k, kind.b, 0, 1),
                    row.setting, profile_with(description, row.setting)->alignment};
    if (cancels) {
      const auto cancelled = is_fp8(kind.a) ? cancelling : cancelling_often;
      call.a = cancelled(call.a, -1);
      call.b = cancelled(call.b, 1);
    }
    if (is_fp8(kind.a)) {
      // Not powers of two, so that the epilogue rounds; and small enough that FP8 outputs do not
      // saturate.
      call.scales_a = {cancels ? 1.73F : 0.173F};
      call.scales_b = {cancels ? 2.9F : 0.29F};
    }
    if (kind.bias)
      call.bias = random_matrix(1, n, is_16_bit(kind.out) ? kind.out : Format::bf16, 0, 2);
    return call;
  }

  std::string preset_;
  CublasCall call_;
  CublasResult result_;
};

std::pair<Replay::Outcome, std::string> replay_row(const TableDescription& description,
                                                   const detail::Row& row, bool cancels) {
  const CallKind& kind = row.setting.kind;
  const RealProduct real(description, row, cancels);
  const Heuristic& chosen = real.chosen();
  const SplitK split = description.split_of(kind, row.heuristic);
  const std::string place = "at " + to_string(row.shape);
  if (chosen.splits != split.count || description.split_of(kind, chosen).scheme != split.scheme) {
    return {Replay::differs, fmt::format("{} cuBLASLt now chooses S = {} with customOption {}",
                                         place, chosen.splits, chosen.custom_option)};
  }
  if (const std::int64_t wrong = real.mismatches_under(split); wrong != 0) {
    return {Replay::differs,
            fmt::format("{} {} of {} outputs differ", place, wrong, row.shape.m * row.shape.n)};
  }
  if (split.count > 1 && real.mismatches_under({}) == 0) {
    return {Replay::untested,
            place + " the outputs are the same with no split, so they prove nothing"};
  }
  return {Replay::agrees, ""};
}

}  // namespace

std::optional<KOrder> observed_order(const TableDescription& description, detail::Row row) {
  using enum KOrder;
  const RealProduct real(description, row, true);
  for (const KOrder order :
       {plain, sliced, remainder_first, remainder_first_32, remainder_first_128}) {
    row.heuristic.k_order = order;
    if (real.mismatches_under(description.split_of(row.setting.kind, row.heuristic), 8) == 0)
      return order;
  }
  return std::nullopt;
}

std::vector<Replay> replay_table(const Table& table, const Progress& progress) {
  const TableDescription& description = table.description();
  const Device present = present_device();
  const std::string version = cublaslt_version();
  if (!description.profiles.at(0).matches(present)) {
    const Device& wanted = description.device;
    throw BackendUnavailableError(
        fmt::format("the table {} is for the {} ({} SMs, cuBLASLt {}), and this is the {} ({} SMs, "
                    "cuBLASLt {})",
                    description.id, wanted.name, wanted.sm_count, wanted.cublaslt, present.name,
                    present.sm_count, version));
  }
  const Samples samples = sample_rows(table);
  std::vector<Replay> replays;
  for (const auto& [combination, rows] : samples) {
    Replay& replay =
        replays.emplace_back(Replay{combination, Replay::untested, {}, "its rows are too large"});
    for (const auto& [option, row] : rows) {
      std::tie(replay.outcome, replay.reason) = replay_row(description, row, false);
      // A 16-bit output of ordinary data seldom shows an order of K.
      if (replay.outcome == Replay::untested ||
          (replay.outcome == Replay::agrees && !is_fp8(combination.kind.a)))
        std::tie(replay.outcome, replay.reason) = replay_row(description, row, true);
      replay.options[option] = replay.outcome;
      if (replay.outcome != Replay::agrees) break;
    }
    if (!progress(static_cast<double>(replays.size()) / static_cast<double>(samples.size())))
      throw CancelledError("the replay was cancelled");
  }
  return replays;
}

Table with_verdicts(const Table& table, const std::vector<Replay>& replays) {
  TableDescription description = table.description();
  std::set<VerifiedSplit> verified(description.verified.begin(), description.verified.end());
  for (const Replay& replay : replays) {
    const auto& [kind, split] = replay.combination;
    if (replay.outcome == Replay::agrees && (split.count > 1 || !is_fp8(kind.a)))
      verified.insert(replay.combination);
    if (replay.outcome == Replay::differs) verified.erase(replay.combination);
  }
  // A customOption that the table does not list earns its place if it agrees, and never differs.
  std::map<int, std::set<Replay::Outcome>> outcomes;
  for (const Replay& replay : replays) {
    for (const auto& [option, outcome] : replay.options) {
      if (replay.combination.split.count > 1 && is_fp8(replay.combination.kind.a))
        outcomes[option].insert(outcome);
    }
  }
  for (const auto& [option, seen] : outcomes) {
    if (seen.contains(Replay::agrees) && !seen.contains(Replay::differs))
      description.schemes.try_emplace(option, description.other_scheme);
  }
  description.provenance["replay"] =
      fmt::format("{} of {} combinations gave other bits than real GEMMs",
                  std::ranges::count(replays, Replay::differs, &Replay::outcome), replays.size());
  description.verified.assign(verified.begin(), verified.end());
  std::vector<detail::Row> rows;
  for (const Setting& setting : table.settings()) {
    table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
      rows.push_back({setting, shape, heuristic});
    });
  }
  return detail::table_of(description, std::move(rows));
}

}  // namespace mmaemu::cuda
