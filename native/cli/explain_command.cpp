#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/options.h"
#include "cli/plan_report.h"
#include "mmaemu/environment.h"
#include "mmaemu/scaled_mm.h"
#include "numerics/make_schedule.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

constexpr std::size_t most_splits_shown = 32;

std::int64_t parse_size(const char* what, std::string_view text) {
  if (const auto size = detail::parse_integer(text)) return *size;
  throw InvalidArgumentError(
      fmt::format("{} takes an integer below 2^31, not {}", what, detail::quote(text)));
}

std::vector<SweepRange> sweep(const std::string& text, const Problem& problem,
                              const GemmOptions& options) {
  const auto ends = detail::split(text, ':');
  if (ends.size() != 2) {
    throw InvalidArgumentError("--sweep-m takes FROM:TO, as in 1:512, not " + detail::quote(text));
  }
  return sweep_m(problem, options, parse_size("--sweep-m", ends[0]),
                 parse_size("--sweep-m", ends[1]));
}

void print_steps(const std::vector<ResolutionStep>& steps) {
  const char* label = "steps";
  int number = 0;
  for (const auto& [source, decided, reason] : steps) {
    print_field(std::exchange(label, ""), fmt::format("{} {:<11}{}: {}", ++number, name(source),
                                                      decided ? "decides" : "passes", reason));
  }
}

std::string describe_ranges(const Schedule& schedule, const Split& split) {
  const std::int64_t count = detail::count_k_ranges(schedule, split);
  if (count == 0) return "nothing";
  std::string text;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i == 2 && count > 4) {
      text += ", ...";
      i = count - 1;
    }
    const auto [begin, end] = detail::k_range(schedule, split, i);
    text += fmt::format("{}{}-{}", i == 0 ? "" : ", ", begin, end - 1);
  }
  return fmt::format("{} ({})", text, counted(split.size, "element"));
}

void print_schedule(const Schedule& schedule) {
  const std::size_t count = schedule.splits.size();
  for (std::size_t s = 0; s < std::min(count, most_splits_shown); ++s) {
    print_field(s == 0 ? "K ranges" : "",
                fmt::format("p{:<3}{}", s, describe_ranges(schedule, schedule.splits[s])));
  }
  if (count > most_splits_shown) {
    print_field("", fmt::format("and {} more, which --json lists", count - most_splits_shown));
  } else if (count > 1) {
    std::string sum;
    for (const auto& [split, paired] : schedule.order) {
      sum += sum.empty() ? "" : " + ";
      sum += paired ? fmt::format("(p{} + p{})", split, *paired) : fmt::format("p{}", split);
    }
    print_field("sum", sum + ", from the left");
  }
}

void print_hints(const std::vector<Hint>& hints) {
  if (hints.empty()) return;
  print_field("hints", "the nearest recorded shapes; this one may differ");
  for (const auto& [shape, split] : hints) {
    print_field("", fmt::format("{:<23} {}", to_string(shape), describe(split)));
  }
}

bool is_assumed(const SweepRange& range) {
  return range.split && range.sources[0] == SplitSource::assumed;
}

std::string shares_text(const SweepRange& range) {
  return detail::join(range.shares_if_split, [](const auto& each) {
    return fmt::format("{:.1f}% if S = {}", 100 * each.second, each.first);
  });
}

void print_sweep(const std::vector<SweepRange>& ranges) {
  const auto print_row = [](auto... cells) {
    print(detail::trim(fmt::format("{:<15} {:<19} {:<27} {}", cells...)));
  };
  // They are the same for every range that has them.
  const auto unsure = std::ranges::find_if(
      ranges, [](const SweepRange& range) { return !range.shares_if_split.empty(); });
  if (ranges.size() > 1 && unsure != ranges.end())
    print_field("unknown", "a split there would change sampled outputs: " + shares_text(*unsure));
  print("");
  print_row("M", "split", "source", "sampled outputs that change");
  for (const SweepRange& range : ranges) {
    std::string sources = detail::join(range.sources, [](auto source) { return name(source); });
    if (!range.verified && range.split && !is_assumed(range)) {
      sources += " (not verified)";
    }
    const std::string share =
        range.samples == 0
            ? (ranges.size() == 1 ? shares_text(range) : "")
            : fmt::format("{:.1f}% ({} of {})", 100.0 * range.changed / range.samples,
                          range.changed, range.samples);
    print_row(range.from == range.to ? fmt::to_string(range.from)
                                     : fmt::format("{}-{}", range.from, range.to),
              range.split ? describe(*range.split) : "unknown", sources, share);
  }
  if (std::ranges::any_of(ranges, is_assumed)) {
    print(
        "Where S = 1 is assumed the GPU may split, so a change beside such a range is uncertain.");
  }
}

void print_words(const Problem& problem, const GemmOptions& options,
                 const Explanation& explanation) {
  print_field("product", fmt::format("M = {}, N = {}, K = {}; {}", problem.m, problem.n, problem.k,
                                     to_string(CallKind{problem.a_format, problem.b_format,
                                                        options.out_dtype, options.fast})));
  print_plan(explanation, options);
  if (!explanation.decision && !explanation.steps.empty()) print_field("split", "unknown");
  print_steps(explanation.steps);
  print_hints(explanation.hints);
  if (explanation.plan) print_schedule(explanation.plan->schedule());
  if (!explanation.backend.empty()) print_field("backend", explanation.backend);
}

}  // namespace

ExitCode explain_command(const ExplainArguments& arguments, const Speller& spell) {
  const Shape shape{parse_size("M", arguments.m), parse_size("N", arguments.n),
                    parse_size("K", arguments.k)};
  detail::Request request = read_options(arguments);
  request.options = with_environment(request.options);
  const GemmOptions& options = request.options = options_without_operands(request, shape);
  const Problem problem = request.problem_of(shape);
  const Explanation explanation = explain_scaled_mm(problem, options, {request.backend});

  Json validation = "ok";
  bool can_sweep = true;
  try {
    if (explanation.refusal) std::rethrow_exception(explanation.refusal);
  } catch (const Error& error) {
    validation = {{"name", error.name()}, {"message", spell(error)}};
    can_sweep = dynamic_cast<const SplitKUnknownError*>(&error) != nullptr;
  }
  std::optional<std::vector<SweepRange>> ranges;
  if (arguments.sweep_m && can_sweep) ranges = sweep(*arguments.sweep_m, problem, options);

  if (arguments.json) {
    Json json = detail::explanation_json(problem, options, explanation);
    if (ranges) json["sweep"] = detail::to_json_list(*ranges);
    json["validation"] = validation;
    print_json(json);
  } else {
    print_words(problem, options, explanation);
    if (ranges) print_sweep(*ranges);
  }
  say_warnings(explanation.warnings);
  if (!explanation.refusal) return fine;
  say(validation["name"].get<std::string>(), validation["message"].get<std::string>());
  // A sweep that knows a split is an answer, even if that at M itself is unknown.
  const auto is_known = [](const SweepRange& range) { return range.split.has_value(); };
  return ranges && std::ranges::any_of(*ranges, is_known) ? fine : refused;
}

}  // namespace mmaemu::cli
