#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/plan_report.h"
#include "cli/sweep_report.h"
#include "mmaemu/environment.h"
#include "mmaemu/scaled_mm.h"
#include "numerics/make_schedule.h"
#include "plan/planner.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

constexpr std::size_t most_splits_shown = 32;

std::int64_t parse_size(const char* what, std::string_view text) {
  if (const auto size = detail::parse_integer(text)) return *size;
  throw InvalidArgumentError(
      fmt::format("{} takes an integer below 2^31, not {}", what, detail::quote(text)));
}

std::pair<std::int64_t, std::int64_t> parse_sweep(const std::string& text) {
  const auto ends = detail::split(text, ':');
  if (ends.size() != 2) {
    throw InvalidArgumentError("--sweep-m takes FROM:TO, as in 1:512, not " + detail::quote(text));
  }
  return {parse_size("--sweep-m", ends[0]), parse_size("--sweep-m", ends[1])};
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

ExitCode explain_model(const ExplainArguments& arguments, const std::string& path,
                       const Speller& spell) {
  const auto [from, to] = parse_sweep(arguments.sweep_m.value_or("1:512"));
  const Model model = read_model_file(path, arguments.tensor_parallel.value_or(1));
  detail::Request request = read_options(arguments);
  request.options = with_environment(request.options);
  const GemmOptions options = options_without_operands(request, {1, 1, 1});
  const auto [m, n, k, a, b] = request.problem_of({});
  const std::vector<LayerSweep> layers = sweep_model(model, a, b, options, from, to);
  const Explanation first =
      detail::plan_call({from, layers[0].layer.n, layers[0].layer.k, a, b}, options);
  std::vector<std::string> notes = first.notes;
  notes.insert(notes.end(), model.notes.begin(), model.notes.end());

  if (arguments.json) {
    Json json{{"model_type", model.type},
              {"tensor_parallel", arguments.tensor_parallel.value_or(1)},
              {"a_format", name(a)},
              {"b_format", name(b)},
              {"out_dtype", name(options.out_dtype)},
              {"fast", options.fast},
              {"profile", first.profile ? Json(first.profile->name) : Json()},
              {"preset", first.preset},
              {"notes", notes}};
    for (const LayerSweep& layer : layers) {
      json["layers"].push_back(detail::to_json(layer, [&](const Error& error) {
        return Json{{"name", error.name()}, {"message", spell(error)}};
      }));
    }
    print_json(json);
  } else {
    print_field("model", fmt::format("{}, on {}", model.type.empty() ? path : model.type,
                                     counted(arguments.tensor_parallel.value_or(1), "GPU")));
    print_field("products", to_string(CallKind{a, b, options.out_dtype, options.fast}));
    print_plan(
        {.profile = first.profile, .preset = first.preset, .mode = first.mode, .notes = notes},
        options);
    print_layers(layers, spell);
  }
  return std::ranges::all_of(layers,
                             [](const LayerSweep& each) { return each.refusal.has_value(); })
             ? refused
             : fine;
}

}  // namespace

ExitCode explain_command(const ExplainArguments& arguments, const Speller& spell) {
  if (arguments.model && !arguments.m) return explain_model(arguments, *arguments.model, spell);
  if (arguments.model || !arguments.m || !arguments.n || !arguments.k)
    throw InvalidArgumentError("explain takes M, N and K, or else --model and a config.json");
  const Shape shape{parse_size("M", *arguments.m), parse_size("N", *arguments.n),
                    parse_size("K", *arguments.k)};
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
  if (arguments.sweep_m && can_sweep) {
    const auto [from, to] = parse_sweep(*arguments.sweep_m);
    ranges = sweep_m(problem, options, from, to);
  }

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
