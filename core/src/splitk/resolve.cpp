#include "splitk/resolve.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "numerics/make_schedule.h"
#include "splitk/rows.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {
namespace {

std::optional<std::string> doubt_about(const TableDescription& table, const CallKind& kind,
                                       std::int64_t k, const SplitK& split) {
  if (split.count == 1 && is_fp8(kind.a)) return std::nullopt;
  if (split.scheme == Scheme::contiguous) {
    const std::int64_t tiles = divide_up(k, tile_width(kind.a, split.scheme));
    if ((split.count - 1) * divide_up(tiles, split.count) >= tiles) {
      return fmt::format("the last split has no tile of K = {}, which no recorded call shows", k);
    }
  }
  if (!std::ranges::binary_search(table.verified, VerifiedSplit{kind, split})) {
    return "no GPU output of this combination has been replayed";
  }
  return std::nullopt;
}

/// A step's decision, or why it passes.
using Answer = std::variant<SplitDecision, std::string>;

class Steps {
 public:
  Steps(const Platform& platform, const SplitQuery& query)
      : platform_(platform),
        query_(query),
        table_(platform.table ? &platform.table->description() : nullptr),
        setting_(setting_of(platform, query)) {}

  [[nodiscard]] const Setting& setting() const { return setting_; }

  [[nodiscard]] Answer given() const {
    const auto* asked = std::get_if<SplitK>(&query_.request);
    if (asked == nullptr) return "no split was given";
    check_splitk(asked->count, asked->scheme);
    if (normalized(*asked) == SplitK{})
      return SplitDecision{.verified = true, .note = "given by the caller"};
    return judged(*asked, "given by the caller",
                  table_ ? doubt_about(*table_, setting_.kind, query_.shape.k, *asked)
                         : "the profile has no recordings");
  }

  [[nodiscard]] Answer workspace0() const {
    if (table_ == nullptr) return "the profile has no workspace size";
    if (setting_.workspace > 0) return "the workspace is " + size_text(setting_.workspace);
    if (!is_fp8(query_.kind.a)) return "16 bits have several orders of K even with no workspace";
    return SplitDecision{.verified = true, .note = "cuBLASLt does not split without a workspace"};
  }

  [[nodiscard]] Answer table() const {
    if (!platform_.table) return "the profile has no table";
    if (query_.is_padded) return "no shape is recorded with padded strides";
    const auto found = platform_.table->find(query_.shape, setting_);
    if (found) return from_table(chosen(*found, "recorded for this shape and setting"));
    return std::ranges::binary_search(platform_.table->settings(), setting_)
               ? "this shape is not recorded"
               : "no shape is recorded in this setting";
  }

  [[nodiscard]] Answer live_query() const {
    if (table_ == nullptr) return "the profile names no GPU";
    if (is_empty()) return "the product is empty";
    if (query_.is_padded) return "the query has no padded strides";
    LiveQuery live;
    try {
      live = platform_.live_query(table_->device);
    } catch (const BackendUnavailableError&) {
      return "there is no GPU to ask";
    }
    if (!platform_.profile.matches(live.device)) {
      const auto& [name, capability, sm_count, cublaslt, torch] = live.device;
      return fmt::format("the present {}{}{} is not the profile's GPU", name,
                         sm_count == 0 ? "" : fmt::format(" of {} SMs", sm_count),
                         cublaslt.empty() ? "" : " with cuBLASLt " + cublaslt);
    }
    const auto answer = live.ask(query_.shape, setting_, platform_.profile.alignment);
    if (!answer) return "the query failed";
    if (answer->splits < 0 || answer->splits > max_splits) {
      throw UnsupportedFeatureError(
          fmt::format("cuBLASLt runs {} with {}, which is not modelled", to_string(query_.shape),
                      answer->splits < 0 ? "stream-K" : fmt::format("S = {}", answer->splits)));
    }
    return chosen(*answer, "cuBLASLt's answer on the present GPU");
  }

  [[nodiscard]] Answer envelope() const {
    if (table_ == nullptr) return "the profile has no envelope";
    if (is_empty()) {
      return from_table({.verified = true, .note = "an empty product has nothing to split"});
    }
    if (query_.strict) return "strict mode infers nothing";
    const Envelope* envelope = table_->envelope(setting_.workspace);
    if (envelope == nullptr) return "there is no envelope for this workspace";
    const auto [m, n, k] = query_.shape;
    if (k < envelope->k_min || k > envelope->k_grid.back()) {
      return fmt::format("the envelope covers K from {} to {}", envelope->k_min,
                         envelope->k_grid.back());
    }
    const auto bound = envelope->bound(setting_.kind, k);
    if (!bound) return "the envelope has no bound for this setting";
    if (platform_.table && platform_.table->refutes_envelope(setting_)) {
      return "the table's own rows refute its envelope in this setting";
    }
    if (m * n <= *bound) {
      return fmt::format("M*N = {} is not above the envelope's bound of {}", m * n, *bound);
    }
    return from_table(
        {.verified = envelope->verified,
         .note = fmt::format("an inference: M*N = {} is above the envelope's bound of {}; {}",
                             m * n, *bound, envelope->evidence)});
  }

  [[nodiscard]] Answer predicted() const {
    if (query_.strict) return "strict mode predicts nothing";
    if (const auto decision = predicted_by(platform_, query_)) return *decision;
    return "no shape is recorded in this setting";
  }

  [[nodiscard]] Answer assumed() const {
    if (query_.strict) return "strict mode assumes nothing";
    if (!query_.assumes) return "assuming was not asked for";
    return SplitDecision{.note = "the split is not known, so S = 1 is assumed"};
  }

 private:
  [[nodiscard]] bool is_empty() const {
    return query_.shape.m == 0 || query_.shape.n == 0 || query_.shape.k == 0;
  }

  static SplitDecision judged(const SplitK& split, const std::string& origin,
                              const std::optional<std::string>& doubt) {
    return {.split = split, .verified = !doubt, .note = doubt ? origin + "; " + *doubt : origin};
  }

  [[nodiscard]] SplitDecision chosen(const Heuristic& heuristic, const std::string& origin) const {
    return judged(table_->split_of(setting_.kind, heuristic), origin,
                  detail::doubt_about(*table_, setting_.kind, query_.shape.k, heuristic));
  }

  [[nodiscard]] SplitDecision from_table(SplitDecision decision) const {
    decision.table_id = table_->id;
    return decision;
  }

  const Platform& platform_;
  const SplitQuery& query_;
  const TableDescription* table_;
  Setting setting_;
};

}  // namespace

Setting setting_of(const Platform& platform, const SplitQuery& query) {
  Setting setting{workspace_for(platform.profile, query.kind), query.kind};
  if (is_fp8(query.kind.a) && query.kind.bias)
    setting.kind.bias =
        platform.table && std::ranges::binary_search(platform.table->settings(), setting);
  return setting;
}

std::optional<SplitDecision> predicted_by(const Platform& platform, const SplitQuery& query,
                                          bool is_relative) {
  if (!platform.table) return std::nullopt;
  const TableDescription& table = platform.table->description();
  const Setting setting = setting_of(platform, query);
  const auto row = platform.table->find(query.shape, setting);
  auto prediction = platform.table->predict(query.shape, setting);
  if (!prediction) return std::nullopt;
  if (row) prediction->split = table.split_of(setting.kind, *row);
  std::string note = "a prediction from the nearest recorded shapes";
  if (is_relative) note += fmt::format(" of another GPU, the {}", table.device.name);
  if (prediction->is_extrapolated)
    note += "; an extrapolation, since M, N or K is outside their range";
  // Its scores are for contiguous operands on the table's own GPU.
  const bool is_far = is_relative || query.is_padded;
  return SplitDecision{prediction->split,
                       SplitSource::predicted,
                       false,
                       table.id,
                       note,
                       prediction->confidence / (is_far ? 2 : 1)};
}

Resolution resolve(const Platform& platform, const SplitQuery& query) {
  constexpr std::array<std::pair<SplitSource, Answer (Steps::*)() const>, 7> order{{
      {SplitSource::given, &Steps::given},
      {SplitSource::workspace0, &Steps::workspace0},
      {SplitSource::table, &Steps::table},
      {SplitSource::live_query, &Steps::live_query},
      {SplitSource::envelope, &Steps::envelope},
      {SplitSource::predicted, &Steps::predicted},
      {SplitSource::assumed, &Steps::assumed},
  }};
  if (query.is_rowwise && std::holds_alternative<SplitRule>(query.request)) {
    return {{},
            SplitDecision{.source = SplitSource::assumed,
                          .note = "a row-wise call does not go to cuBLASLt, so S = 1 is assumed"}};
  }
  const Steps steps(platform, query);
  Resolution result;
  for (const auto& [source, step] : order) {
    if (source == SplitSource::predicted && query.request != SplitRequest(SplitRule::predict))
      continue;
    Answer answer = (steps.*step)();
    if (auto* decision = std::get_if<SplitDecision>(&answer)) {
      decision->source = source;
      if (query.kind != steps.setting().kind && std::exchange(decision->verified, false)) {
        decision->note += "; a bias can change cuBLASLt's choice, and none was recorded with one";
      }
      result.steps.push_back({source, true, decision->note});
      result.decision = std::move(*decision);
      break;
    }
    result.steps.push_back({source, false, std::get<std::string>(std::move(answer))});
  }
  return result;
}

std::optional<std::string> doubt_about(const TableDescription& table, const CallKind& kind,
                                       std::int64_t k, const Heuristic& heuristic) {
  if (heuristic.splits > 1 && is_fp8(kind.a) && !table.schemes.contains(heuristic.custom_option)) {
    return fmt::format("no GPU output with customOption {} has been replayed",
                       heuristic.custom_option);
  }
  return doubt_about(table, kind, k, table.split_of(kind, heuristic));
}

}  // namespace detail

std::string_view name(SplitSource source) {
  constexpr std::array names{"explicit", "workspace0", "table",  "live-query",
                             "envelope", "assumed",    "preset", "predicted"};
  return names.at(static_cast<std::size_t>(source));
}

}  // namespace mmaemu
