#include "cublaslt/replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "cuda/services.h"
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

Samples sample_rows(const Table& table) {
  const TableDescription& description = table.description();
  const auto rank = [](const detail::Row& row) {
    return std::pair(row.shape.m * row.shape.n < 4096, products_of(row));
  };
  Samples samples;
  for (const Setting& setting : table.settings()) {
    if (std::ranges::count(description.profiles, setting.workspace, &Profile::workspace) == 0)
      continue;
    table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
      const SplitK split = description.split_of(heuristic);
      const detail::Row row{setting, shape, heuristic};
      auto& options = samples[{setting.kind, split.count, split.scheme}];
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

std::pair<Replay::Outcome, std::string> replay_row(const TableDescription& description,
                                                   const detail::Row& row, bool cancels) {
  const auto [m, n, k] = row.shape;
  const CallKind& kind = row.setting.kind;
  const int alignment =
      std::ranges::find(description.profiles, row.setting.workspace, &Profile::workspace)
          ->alignment;
  // Not powers of two, so that the epilogue rounds; and small enough that FP8 outputs do not
  // saturate.
  CublasCall call{random_matrix(m, k, kind.a, 0, 0),
                  random_matrix(n, k, kind.b, 0, 1),
                  row.setting,
                  alignment,
                  {0.173F},
                  {0.29F}};
  if (cancels)
    call = {cancelling(call.a, -1), cancelling(call.b, 1), row.setting, alignment, {1.73F}, {2.9F}};
  const CublasResult real = run_cublaslt(call);
  const SplitK split = description.split_of(row.heuristic);
  const std::string place = "at " + to_string(row.shape);
  if (real.algorithm.heuristic.splits != split.count ||
      description.split_of(real.algorithm.heuristic) != split) {
    return {Replay::differs,
            fmt::format("{} cuBLASLt now chooses S = {} with customOption {}", place,
                        real.algorithm.heuristic.splits, real.algorithm.heuristic.custom_option)};
  }
  const auto mismatches_under = [&](const SplitK& tried) {
    const GemmOptions options{description.preset, kind.fast,        tried,
                              kind.out,           call.scales_a[0], call.scales_b[0]};
    return diff(real.out, scaled_mm(call.a, call.b.transposed(), options).output).mismatches();
  };
  if (const std::int64_t wrong = mismatches_under(split); wrong != 0) {
    return {Replay::differs, fmt::format("{} {} of {} outputs differ", place, wrong, m * n)};
  }
  if (split.count > 1 && mismatches_under({}) == 0) {
    return {Replay::untested,
            place + " the outputs are the same with no split, so they prove nothing"};
  }
  return {Replay::agrees, ""};
}

}  // namespace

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
      if (replay.outcome == Replay::untested)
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
    if (replay.outcome == Replay::agrees && replay.combination.splits > 1)
      verified.insert(replay.combination);
    if (replay.outcome == Replay::differs) verified.erase(replay.combination);
  }
  // A customOption that the table does not list earns its place if it agrees, and never differs.
  std::map<int, std::set<Replay::Outcome>> outcomes;
  for (const Replay& replay : replays) {
    for (const auto& [option, outcome] : replay.options) {
      if (replay.combination.splits > 1) outcomes[option].insert(outcome);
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
