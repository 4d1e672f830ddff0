// The commands of `tables` that need a GPU.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/progress_bar.h"
#include "cli/tables.h"
#include "cublaslt/live_query.h"
#include "cublaslt/record.h"
#include "cublaslt/replay.h"
#include "io/embedded.h"

namespace mmaemu::cli {
namespace {

std::int64_t checked_size(double size, std::string_view what) {
  if (size >= 1 && size <= max_dimension && size == std::floor(size))
    return static_cast<std::int64_t>(size);
  throw InvalidArgumentError(
      fmt::format("{} has {}, which is no size from 1 to 2^31 - 1", what, size));
}

std::vector<std::int64_t> parse_sizes(std::string_view text, char separator,
                                      std::string_view option) {
  std::vector<std::int64_t> sizes;
  for (const std::string_view part : detail::split(text, separator)) {
    const auto size = detail::parse_integer(detail::trim(part));
    if (!size)
      throw InvalidArgumentError(
          fmt::format("{} has {}, which is no whole number", option, detail::quote(part)));
    sizes.push_back(checked_size(static_cast<double>(*size), option));
  }
  return sizes;
}

/// The shapes to record, refused before they outgrow a table.
class ShapeSet {
 public:
  void add(const Shape& shape) {
    shapes_.insert(shape);
    if (std::ssize(shapes_) > most_)
      throw InvalidArgumentError(fmt::format("a table holds at most {} shapes", most_));
  }

  /// `batches` is like "1:256,512,1024".
  void add_layer(std::int64_t n, std::int64_t k, std::string_view batches) {
    for (const std::string_view range : detail::split(batches, ',')) {
      const auto ends = parse_sizes(range, ':', "--m");
      if (ends.size() > 2 || ends.front() > ends.back()) {
        throw InvalidArgumentError("--m takes sizes and rising ranges, as in 1:256,512, not " +
                                   detail::quote(range));
      }
      for (std::int64_t m = ends.front(); m <= ends.back(); ++m) add({m, n, k});
    }
  }

  [[nodiscard]] std::vector<Shape> list() const { return {shapes_.begin(), shapes_.end()}; }

 private:
  std::set<Shape> shapes_;
  std::int64_t most_ = max_table_rows / std::ssize(cuda::recorded_kinds());
};

Json layers_of(const std::string& model) {
  const Json known = Json::parse(detail::known_models_json());
  for (const Json& each : known) {
    if (each["id"] == detail::lowercase(model)) return each["layers"];
  }
  throw UnknownNameError(fmt::format(
      "unknown model {}; give a config.json, or one of {}", detail::quote(model),
      detail::join(known, [](const Json& each) { return each["id"].get<std::string>(); })));
}

std::vector<Shape> requested_shapes(const RecordArguments& arguments) {
  ShapeSet shapes;
  for (const std::string& model : arguments.models) {
    if (detail::lowercase(model).ends_with(".json")) {
      const Model configured = read_model_file(model, arguments.tensor_parallel);
      for (const ModelLayer& layer : configured.layers)
        shapes.add_layer(layer.n, layer.k, arguments.batches);
      continue;
    }
    for (const Json& layer : layers_of(model))
      shapes.add_layer(layer[2], layer[1], arguments.batches);
  }
  for (const std::string& layer : arguments.layers) {
    const auto sizes = parse_sizes(layer, ',', "--layer");
    if (sizes.size() != 2)
      throw InvalidArgumentError("--layer takes N,K, not " + detail::quote(layer));
    shapes.add_layer(sizes[0], sizes[1], arguments.batches);
  }
  if (arguments.shapes) {
    const Tensor list = read_input(*arguments.shapes, arguments.text);
    if (list.columns() != 3 || is_bit_pattern(list.type))
      throw InvalidArgumentError(list.label + ": each row must be M, N and K");
    for (std::int64_t row = 0; row < list.rows(); ++row) {
      const auto size = [&](int column) {
        return checked_size(list.value(row, column), list.label);
      };
      shapes.add({size(0), size(1), size(2)});
    }
  }
  std::vector<Shape> list = shapes.list();
  if (list.empty())
    throw InvalidArgumentError("give the shapes to record: --model, --layer or --shapes");
  return list;
}

void save_table(const Table& table, Outputs& outputs, OutputFile& file) {
  file.write_raw([&](const ByteSink& sink) { sink(table.file()); });
  outputs.commit();
}

}  // namespace

ExitCode tables_record_command(const RecordArguments& arguments) {
  require_table_file(arguments.output);
  const cuda::RecordRequest request{
      arguments.name,
      arguments.workspace ? std::optional(parse_workspace(*arguments.workspace)) : std::nullopt,
      arguments.alignment, requested_shapes(arguments), arguments.output + ".journal"};
  std::error_code unknown;
  if (std::filesystem::exists(arguments.output, unknown)) {
    throw InvalidArgumentError(arguments.output + " exists; remove it, or choose another file");
  }
  const auto [table, resumed, unanswered, unmodelled] = [&] {
    ProgressBar bar;
    return cuda::record_table(request, bar.as_progress());
  }();
  Outputs outputs;
  save_table(table, outputs, outputs.open_raw(arguments.output));
  std::filesystem::remove(request.journal, unknown);

  if (arguments.json) {
    Json json = summary_json(table);
    json.update({{"output", arguments.output},
                 {"resumed", resumed},
                 {"unanswered", unanswered},
                 {"unmodelled", unmodelled}});
    print_json(json);
    return fine;
  }
  print_summary(table);
  if (resumed > 0) print_field("resumed", "after " + counted(resumed, "answer"));
  if (unanswered + unmodelled > 0)
    print_field("left out", fmt::format("{} with no algorithm, {} not modelled, such as stream-K",
                                        counted(unanswered, "call"), unmodelled));
  print_field("output", arguments.output);
  print_field(
      "next",
      "`mmaemu tables verify --device` on that file marks the splits whose bits are reproduced");
  return fine;
}

ExitCode tables_replay_command(const TablesArguments& arguments) {
  if (arguments.tables.size() != 1) throw InvalidArgumentError("--device takes one table");
  const std::string& source = arguments.tables[0];
  const Table table = find_table(source);
  Outputs outputs;
  OutputFile* file = names_file(source) ? &outputs.open_raw(source) : nullptr;
  const std::vector<cuda::Replay> replays = [&] {
    ProgressBar bar;
    return cuda::replay_table(table, bar.as_progress());
  }();
  if (file != nullptr) save_table(cuda::with_verdicts(table, replays), outputs, *file);

  constexpr std::array outcomes{"agrees", "differs", "untested"};
  std::array<int, outcomes.size()> counts{};
  Json list = Json::array();
  for (const auto& [combination, outcome, options, reason] : replays) {
    ++counts.at(outcome);
    const std::string kind = to_string(combination.kind);
    const std::string split = to_string(combination.split);
    list.push_back({{"setting", kind},
                    {"split", split},
                    {"outcome", outcomes.at(outcome)},
                    {"reason", reason}});
    if (!arguments.json && outcome != cuda::Replay::agrees)
      print_field(outcomes.at(outcome), fmt::format("{}, split {}: {}", kind, split, reason));
  }
  const bool is_sound = counts[cuda::Replay::differs] == 0 && counts[cuda::Replay::agrees] > 0;
  if (arguments.json) {
    print_json({{"ok", is_sound}, {"marked", file != nullptr}, {"combinations", list}});
  } else {
    print_field("replayed", fmt::format("{} combinations agree, {} differ and {} are untested",
                                        counts[0], counts[1], counts[2]));
    print_field("marked", file != nullptr ? fmt::format("{} as verified, in {}",
                                                        counted(counts[0], "combination"), source)
                                          : "nothing; name a .zst file to have its splits marked");
  }
  return is_sound ? fine : refused;
}

}  // namespace mmaemu::cli
