// Warnings, refusals and hints about a split.
#include <fmt/format.h>

#include <algorithm>

#include "numerics/make_schedule.h"
#include "splitk/resolve.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

std::string describe_setting(const Platform& platform, const SplitQuery& query) {
  return platform.table ? to_string(setting_of(platform, query)) : to_string(query.kind);
}

std::vector<Scheme> schemes_of(const Platform& platform, const SplitQuery& query) {
  return parse_preset(platform.profile.preset).mode(query.kind.a, query.kind.b).schemes;
}

/// 1 for equal sizes, and larger the more they differ.
double ratio(std::int64_t one, std::int64_t other) {
  return static_cast<double>(std::max(one, other)) /
         static_cast<double>(std::max<std::int64_t>(std::min(one, other), 1));
}

/// Those with M*N within a factor of two of the query's, and K within a factor of two of `k`.
struct LikeShapes {
  std::int64_t count = 0;
  std::int64_t split = 0;
  std::int64_t least_k = 0;
  std::int64_t most_k = 0;

  LikeShapes(const Table& table, const Setting& setting, const Shape& like, std::int64_t k) {
    const auto add = [&](const Shape& shape, const Heuristic& heuristic) {
      if (ratio(shape.m * shape.n, like.m * like.n) > 2) return;
      if (count++ == 0) least_k = shape.k;
      most_k = shape.k;
      if (heuristic.splits > 1) ++split;
    };
    table.for_each_row(setting, add, (k + 1) / 2, 2 * k);
  }

  [[nodiscard]] std::string text() const {
    if (count == 0) return "no recorded shape has a like size and K";
    return fmt::format("{} of {} recorded shapes of like size split, at K = {}{}", split, count,
                       least_k, most_k > least_k ? fmt::format(" to {}", most_k) : "");
  }
};

/// K is taken into the recorded range first.
std::string evidence_from_like_shapes(const Platform& platform, const SplitQuery& query) {
  if (!platform.table) return "the profile has no table";
  const Setting setting = setting_of(platform, query);
  const Coverage coverage = platform.table->coverage(setting);
  const std::int64_t k = std::clamp(query.shape.k, coverage.least.k, coverage.most.k);
  return LikeShapes(*platform.table, setting, query.shape, k).text();
}

/// No split can change a bit if K fits in one tile.
bool fits_one_tile(const Platform& platform, const SplitQuery& query) {
  const std::vector<Scheme> schemes = schemes_of(platform, query);
  return query.shape.k <=
         tile_width(query.kind.a, schemes.empty() ? Scheme::contiguous : schemes[0]);
}

std::string prediction_text(const SplitDecision& predicted) {
  return fmt::format("{}{} (confidence {:.3g})", predicted.split.count == 1 ? "S = " : "",
                     to_string(predicted.split), predicted.confidence.value_or(0));
}

Warning assumed_split(const SplitQuery& query, const std::string& evidence,
                      const std::optional<SplitDecision>& predicted) {
  return {WarningKind::assumed_split,
          fmt::format("S = 1 is assumed for {}: {}{}", to_string(query.shape), evidence,
                      predicted ? "; predicted: " + prediction_text(*predicted) : "")};
}

}  // namespace

Warning warning_of_prediction(const SplitQuery& query, const SplitDecision& decision) {
  return {WarningKind::unverified_split,
          fmt::format("split-K {} is not verified for {}: it is {}", prediction_text(decision),
                      to_string(query.shape), decision.note)};
}

std::optional<Warning> warning_for(const Platform& platform, const SplitQuery& query,
                                   const SplitDecision& decision) {
  const Profile& profile = platform.profile;
  // The recipe has its own warning, and the table says nothing of its kernel.
  if (query.is_rowwise && decision.split.count == 1) return std::nullopt;
  if (decision.source == SplitSource::assumed) {
    if (fits_one_tile(platform, query)) return std::nullopt;
    return assumed_split(query, evidence_from_like_shapes(platform, query),
                         predicted_by(platform, query));
  }
  if (decision.source == SplitSource::envelope && !decision.verified && platform.table) {
    const Setting setting = setting_of(platform, query);
    return Warning{
        WarningKind::unvalidated_envelope,
        fmt::format("S = 1 is inferred under {} ({}), but {}", profile.name, to_string(setting),
                    platform.table->description().envelope(setting.workspace)->evidence)};
  }
  if (decision.split.count == 1 && (decision.verified || is_fp8(query.kind.a))) return std::nullopt;
  if (decision.verified && profile.split_maturity == Maturity::validated) return std::nullopt;
  return Warning{WarningKind::unverified_split,
                 fmt::format("split-K {} ({}) is {} under {}: {}", to_string(decision.split),
                             to_string(query.kind),
                             decision.verified ? "experimental" : "not verified", profile.name,
                             decision.verified ? "a GPU's output backs its order of summing, but "
                                                 "not this profile's choice of it"
                                               : decision.note)};
}

std::optional<Warning> warning_from_relative(const Platform& relative, const SplitQuery& query) {
  if (!relative.table || fits_one_tile(relative, query)) return std::nullopt;
  const TableDescription& description = relative.table->description();
  const Setting setting = setting_of(relative, query);
  std::string evidence;
  if (const auto found = relative.table->find(query.shape, setting)) {
    if (found->splits <= 1) return std::nullopt;
    evidence = "this shape is split as " + to_string(description.split_of(setting.kind, *found));
  } else {
    const LikeShapes like(*relative.table, setting, query.shape, query.shape.k);
    if (like.split == 0) return std::nullopt;
    evidence = like.text();
  }
  return assumed_split(query, fmt::format("on the {}, {}", description.device.name, evidence),
                       predicted_by(relative, query, true));
}

SplitKUnknownError unknown_split(const Platform& platform, const SplitQuery& query,
                                 const Resolution& resolution) {
  const Profile& profile = platform.profile;
  const auto reason = [&](SplitSource step) {
    return resolution.steps.at(static_cast<std::size_t>(step)).reason;
  };
  std::string cause = fmt::format("cuBLASLt's split-K is unknown under {} for {} ({}): {}",
                                  profile.name, to_string(query.shape),
                                  describe_setting(platform, query), reason(SplitSource::table));
  cause += platform.table ? ", and " + reason(SplitSource::envelope) : "";
  cause += fmt::format(
      ". To be sure, record the shape on the {} with `mmaemu tables record`, and name that table's "
      "profile",
      profile.device ? profile.device->name : "GPU");

  std::vector<Remedy> remedies{{"splitk", "1", "if you know that it is not split"}};
  if (const std::vector<Scheme> schemes = schemes_of(platform, query); !schemes.empty()) {
    remedies.push_back({"splitk", fmt::format("S,{}", name(schemes[0])), "if you know the split"});
  }
  if (!query.strict && query.request != SplitRequest(SplitRule::predict) &&
      predicted_by(platform, query))
    remedies.push_back({"splitk", "predict", "for the likeliest split"});
  if (!query.strict) remedies.push_back({"splitk", "assume", "to take S = 1 with a warning"});
  return SplitKUnknownError(cause, remedies);
}

std::vector<Hint> nearest_shapes(const Platform& platform, const SplitQuery& query) {
  constexpr std::size_t most = 5;
  if (!platform.table) return {};
  // One for each N and K, or neighbours in M would crowd out the rest.
  std::vector<std::pair<double, Hint>> nearest;
  const auto consider = [&](const Shape& shape, const Heuristic& heuristic) {
    const double distance = ratio(shape.m, query.shape.m) * ratio(shape.n, query.shape.n) *
                            ratio(shape.k, query.shape.k);
    const Shape last = nearest.empty() ? Shape{} : nearest.back().second.shape;
    if (last.n == shape.n && last.k == shape.k) {
      if (distance >= nearest.back().first) return;
      nearest.pop_back();
    }
    nearest.emplace_back(
        distance, Hint{shape, platform.table->description().split_of(query.kind, heuristic)});
  };
  platform.table->for_each_row(setting_of(platform, query), consider);

  std::vector<Hint> hints;
  while (hints.size() < most && !nearest.empty()) {
    const auto next = std::ranges::min_element(nearest, {}, &std::pair<double, Hint>::first);
    hints.push_back(next->second);
    nearest.erase(next);
  }
  return hints;
}

}  // namespace mmaemu::detail
