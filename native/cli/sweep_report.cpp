#include "cli/sweep_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/console.h"
#include "cli/plan_report.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

bool is_assumed(const SweepRange& range) {
  return range.split && range.sources[0] == SplitSource::assumed;
}

std::string shares_text(const SweepRange& range) {
  return detail::join(range.shares_if_split, [](const auto& each) {
    return fmt::format("{:.1f}% if S = {}", 100 * each.second, each.first);
  });
}

std::string sizes_text(std::int64_t from, std::int64_t to) {
  return from == to ? fmt::to_string(from) : fmt::format("{}-{}", from, to);
}

void print_row(std::string_view sizes, std::string_view split, std::string_view source,
               std::string_view change) {
  const std::string line = fmt::format("{:<15} {:<19} {:<27} {}", sizes, split, source, change);
  print(line.substr(0, line.find_last_not_of(' ') + 1));
}

void print_ranges(const std::vector<SweepRange>& ranges) {
  for (const SweepRange& range : ranges) {
    std::string sources = detail::join(range.sources, [](auto source) { return name(source); });
    if (range.confidence) {
      sources += fmt::format(" (confidence {:.3g})", *range.confidence);
    } else if (!range.verified && range.split && !is_assumed(range)) {
      sources += " (not verified)";
    }
    const std::string share =
        range.samples == 0
            ? (ranges.size() == 1 ? shares_text(range) : "")
            : fmt::format("{:.1f}% ({} of {})", 100.0 * range.changed / range.samples,
                          range.changed, range.samples);
    print_row(sizes_text(range.from, range.to), range.split ? describe(*range.split) : "unknown",
              sources, share);
    for (const auto& [from, to, split, confidence] : range.predictions)
      print_row("  " + sizes_text(from, to), describe(split),
                fmt::format("likely (confidence {:.3g})", confidence), "");
  }
}

void print_heading() {
  print("");
  print_row("M", "split", "source", "sampled outputs that change");
}

void print_caveat(bool has_assumed) {
  if (has_assumed)
    print(
        "Where S = 1 is assumed the GPU may split, so a change beside such a range is uncertain.");
}

}  // namespace

void print_sweep(const std::vector<SweepRange>& ranges) {
  // They are the same for every range that has them.
  const auto unsure = std::ranges::find_if(
      ranges, [](const SweepRange& range) { return !range.shares_if_split.empty(); });
  if (ranges.size() > 1 && unsure != ranges.end())
    print_field("unknown", "a split there would change sampled outputs: " + shares_text(*unsure));
  print_heading();
  print_ranges(ranges);
  print_caveat(std::ranges::any_of(ranges, is_assumed));
}

void print_layers(const std::vector<LayerSweep>& layers, const Speller& spell) {
  print_heading();
  bool has_assumed = false;
  for (auto sweep = layers.begin(); sweep != layers.end(); ++sweep) {
    const auto is_alike = [&](const LayerSweep& other) {
      return other.layer.is_like(sweep->layer);
    };
    if (std::any_of(layers.begin(), sweep, is_alike)) continue;
    std::vector<std::string> names;
    for (const LayerSweep& other : layers) {
      if (is_alike(other)) names.push_back(other.layer.name);
    }
    print("");
    print(fmt::format("{}: N = {}, K = {}{}", detail::join(names, std::identity{}), sweep->layer.n,
                      sweep->layer.k, sweep->layer.has_bias ? ", with a bias" : ""));
    if (sweep->refusal) print(spell(*sweep->refusal));
    print_ranges(sweep->ranges);
    has_assumed = has_assumed || std::ranges::any_of(sweep->ranges, is_assumed);
  }
  if (has_assumed) print("");
  print_caveat(has_assumed);
}

}  // namespace mmaemu::cli
