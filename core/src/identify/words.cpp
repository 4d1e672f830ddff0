#include "identify/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "identify/subject.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

constexpr std::size_t most_ranges_shown = 8;
constexpr std::size_t most_lines_shown = 12;

std::string describe_but_split(const Configuration& each) {
  std::string text = each.preset + (each.fast ? ", fast" : ", slow");
  if (each.restart) text += fmt::format(", restarting every {}", *each.restart);
  if (each.recipe != Recipe::tensorwise) text += fmt::format(", {}", name(each.recipe));
  if (each.scale_order) text += fmt::format(", scale order {}", name(*each.scale_order));
  if (each.bias_order != BiasOrder::fused) text += fmt::format(", bias {}", name(each.bias_order));
  if (each.tf32_rounding) text += fmt::format(", tf32 rounding {}", name(*each.tf32_rounding));
  if (each.b_transposed) text += ", B the other way round";
  return fmt::format("{}, to {}", text, name(each.out_dtype));
}

std::string describe_places(const Places& places, std::int64_t outputs) {
  return fmt::format("{} of {}, in rows {} and columns {}", places.count,
                     counted(outputs, "output"), ranges_text(places.rows),
                     ranges_text(places.columns));
}

void add_lines(std::vector<ReportLine>& lines, std::string label,
               const std::vector<std::string>& texts) {
  for (std::size_t i = 0; i < std::min(texts.size(), most_lines_shown); ++i)
    lines.push_back({std::exchange(label, ""), texts[i]});
  if (texts.size() > most_lines_shown)
    lines.push_back({"", fmt::format("and {} more such lines", texts.size() - most_lines_shown)});
}

std::string describe_verdict(const Identification& result) {
  if (result.verdict == Verdict::exact) {
    return fmt::format("exact: {} of {} {} every bit of {}", result.matches.size(),
                       counted(result.configurations, "configuration"),
                       result.matches.size() == 1 ? "gives" : "give",
                       counted(result.outputs, "output"));
  }
  if (result.verdict == Verdict::plausible) {
    return fmt::format(
        "plausible: none of {} gives these bits, but every output is within the error bound of {}",
        counted(result.configurations, "configuration"), result.bound);
  }
  if (result.outliers.count == 0)
    return "wrong: each output is within the bound, but the errors are not those of rounding";
  return fmt::format("wrong: outputs are past the widest error bound, which is that of {}",
                     result.bound);
}

}  // namespace

std::string ranges_text(std::span<const IndexRange> ranges) {
  const std::string text =
      join(ranges.first(std::min(ranges.size(), most_ranges_shown)), [](const IndexRange& range) {
        return range.from == range.to ? std::to_string(range.from)
                                      : fmt::format("{}-{}", range.from, range.to);
      });
  return ranges.size() > most_ranges_shown ? fmt::format("{}, ... {}", text, ranges.back().to)
                                           : text;
}

std::vector<std::string> describe_configurations(std::span<const Configuration> configurations) {
  std::vector<std::string> lines;
  std::map<std::string, std::map<Scheme, std::vector<bool>>> counts;
  for (const Configuration& each : configurations) {
    const auto [entry, is_new] = counts.try_emplace(describe_but_split(each));
    if (is_new) lines.push_back(entry->first);
    entry->second.try_emplace(each.split.scheme, most_identified_splits + 1)
        .first->second.at(each.split.count) = true;
  }
  for (std::string& line : lines) {
    const char* separator = ":";
    for (const auto& [scheme, marked] : counts[line]) {
      line += fmt::format("{} {}{}S = {}", std::exchange(separator, ";"),
                          scheme == Scheme::none ? "" : name(scheme),
                          scheme == Scheme::none ? "" : " ", ranges_text(ranges_of(marked)));
    }
  }
  return lines;
}

std::string ambiguity_note(std::span<const Configuration> configurations, bool are_alike) {
  std::vector<std::string_view> aspects;
  const auto check = [&](auto field, std::string_view aspect) {
    for (const Configuration& each : configurations) {
      if (each.*field != configurations[0].*field) return aspects.push_back(aspect);
    }
  };
  check(&Configuration::preset, "the preset");
  check(&Configuration::fast, "fast or slow");
  check(&Configuration::restart, "the restart interval");
  check(&Configuration::split, "the split");
  check(&Configuration::recipe, "the recipe");
  check(&Configuration::scale_order, "the order of the scales");
  check(&Configuration::bias_order, "the order of the bias");
  check(&Configuration::out_dtype, "the output's format");
  check(&Configuration::tf32_rounding, "the rounding to tf32");
  check(&Configuration::b_transposed, "B's orientation");
  const std::string differences = join(aspects, std::identity{});
  if (are_alike) {
    return "no data of this shape can tell the matches apart, since they do the same arithmetic. "
           "They differ in " +
           differences;
  }
  return fmt::format(
      "this data cannot tell the matches apart. They differ in {}. Random operands, "
      "a larger output and fp32 output tell more apart",
      differences);
}

std::vector<ReportLine> report_lines(const Identification& result) {
  std::vector<ReportLine> lines{{"verdict", describe_verdict(result)}};
  add_lines(lines, "fault", result.faults);
  add_lines(lines, "matches", describe_configurations(result.matches));
  add_lines(lines, "possible", describe_configurations(result.unconfirmed));
  if (result.outliers.count > 0)
    lines.push_back({"past it", describe_places(result.outliers, result.outputs)});
  for (const auto& [row, column, value, expected, tolerance] :
       std::span(result.first_outliers)
           .first(std::min<std::size_t>(result.first_outliers.size(), 3))) {
    lines.push_back({"", fmt::format("[{}, {}] is {:.7g}, not {:.7g} +- {:.2g}", row, column, value,
                                     expected, tolerance)});
  }
  if (result.nearest) {
    add_lines(lines, "nearest", describe_configurations({&*result.nearest, 1}));
    lines.push_back({"", "it differs in " + describe_places(result.mismatches, result.outputs)});
  }
  for (const std::string& note : result.notes) lines.push_back({"note", note});
  return lines;
}

}  // namespace mmaemu::detail
