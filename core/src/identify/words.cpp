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
  std::string text = describe_summation(each);
  if (each.split.merge != Merge::wide) text += fmt::format(", merge {}", name(each.split.merge));
  if (each.split.k_order != KOrder::plain)
    text += fmt::format(", K order {}", name(each.split.k_order));
  if (each.recipe != Recipe::tensorwise) text += fmt::format(", {}", name(each.recipe));
  if (each.scale_order) text += fmt::format(", scale order {}", name(*each.scale_order));
  if (each.bias_order != BiasOrder::fused) text += fmt::format(", bias {}", name(each.bias_order));
  if (each.tf32_rounding) text += fmt::format(", tf32 rounding {}", name(*each.tf32_rounding));
  if (each.b_transposed) text += ", B the other way round";
  return fmt::format("{}, to {}", text, name(each.out_dtype));
}

std::string lines_text(std::string_view noun, std::span<const IndexRange> ranges) {
  return fmt::format("{}{} {}", noun, ranges.size() == 1 && ranges[0].size() == 1 ? "" : "s",
                     ranges_text(ranges));
}

std::string describe_places(const Places& places, std::int64_t outputs) {
  return fmt::format("{} of {}, in {} and {}", places.count, counted(outputs, "output"),
                     lines_text("row", places.rows), lines_text("column", places.columns));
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
        "plausible: none of {} gives these bits, but the errors are within the noise of {}",
        counted(result.configurations, "configuration"), result.bound);
  }
  if (result.verdict == Verdict::inconclusive)
    return "inconclusive: no fault shows, but this data could hide one";
  return "wrong: rounding does not make these errors, even with the noise of " + result.bound;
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

std::string regions_text(std::span<const Region> regions, const Region& whole) {
  std::vector<IndexRange> rows;
  std::vector<IndexRange> columns;
  for (const Region& each : regions) {
    if (each.columns == whole.columns) rows.push_back(each.rows);
    if (each.rows == whole.rows) columns.push_back(each.columns);
  }
  if (rows.size() == regions.size()) return lines_text("row", rows);
  if (columns.size() == regions.size()) return lines_text("column", columns);
  std::string first = lines_text("row", {&regions[0].rows, 1}) + " of " +
                      lines_text("column", {&regions[0].columns, 1});
  if (regions.size() == 1) return first;
  return fmt::format("{} and {}", first, counted(std::ssize(regions) - 1, "more place"));
}

std::string rough_text(double value) {
  if (value >= 99.5 && value < 1e6) return fmt::format("{:.0f}", value);
  return fmt::format("{:.2g}", value);
}

std::string describe_summation(const Configuration& configuration) {
  if (configuration.accumulator == Format::fp16)
    return configuration.preset + ", with an fp16 accumulator";
  std::string text = configuration.preset + (configuration.fast ? ", fast" : ", slow");
  if (!configuration.restart) return text;
  return fmt::format("{}, restarting every {}", text, *configuration.restart);
}

std::vector<std::string> describe_configurations(std::span<const Configuration> configurations) {
  std::vector<std::string> lines;
  std::map<std::string, std::map<Scheme, std::vector<bool>>> counts;
  for (const Configuration& each : configurations) {
    const auto [entry, is_new] = counts.try_emplace(describe_but_split(each));
    if (is_new) lines.push_back(entry->first);
    entry->second.try_emplace(each.split.scheme, max_splits + 1)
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
  check(&Configuration::accumulator, "the accumulator");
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
    lines.push_back({"outliers", describe_places(result.outliers, result.outputs)});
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
  if (const auto& sharpness = result.sharpness; sharpness && result.verdict != Verdict::wrong) {
    lines.push_back(
        {"catches",
         fmt::format("an error of {}% of a typical output in every output, {}% in a row, "
                     "column or tile, or {}% in a single one",
                     rough_text(100 * sharpness->overall), rough_text(100 * sharpness->part),
                     rough_text(100 * sharpness->output))});
  }
  for (const std::string& note : result.notes) lines.push_back({"note", note});
  return lines;
}

}  // namespace mmaemu::detail
