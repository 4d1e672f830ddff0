#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/input_files.h"
#include "cli/outputs.h"
#include "cli/tables.h"
#include "io/location.h"
#include "mmaemu/environment.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

/// "7", or "1-16384", over all that are added.
class Extent {
 public:
  void add(std::int64_t value) {
    least_ = std::min(least_, value);
    most_ = std::max(most_, value);
  }
  [[nodiscard]] std::string text() const {
    if (least_ > most_) return "none";
    return least_ == most_ ? fmt::to_string(least_) : fmt::format("{}-{}", least_, most_);
  }

 private:
  std::int64_t least_ = std::numeric_limits<std::int64_t>::max();
  std::int64_t most_ = -1;
};

void print_coverage(const Table& table) {
  constexpr std::string_view columns = "{:<11}{:>9}{:>9}{:>8}  {:<11}{:<11}{}";
  print(fmt::format(columns, "workspace", "settings", "rows", "split", "M", "N", "K"));
  const auto settings = table.settings();
  for (auto setting = settings.begin(); setting != settings.end();) {
    const auto first = setting;
    Coverage total;
    Extent m;
    Extent n;
    Extent k;
    for (; setting != settings.end() && setting->workspace == first->workspace; ++setting) {
      const auto [rows, split_rows, least, most] = table.coverage(*setting);
      if (rows == 0) continue;
      total.rows += rows;
      total.split_rows += split_rows;
      for (const Shape& shape : {least, most}) {
        m.add(shape.m);
        n.add(shape.n);
        k.add(shape.k);
      }
    }
    print(fmt::format(columns, detail::size_text(first->workspace), setting - first, total.rows,
                      total.split_rows, m.text(), n.text(), k.text()));
  }
}

void print_envelope(const Envelope& envelope) {
  print_field("envelope",
              fmt::format("{}, {}: {}", detail::size_text(envelope.workspace),
                          envelope.verified ? "verified" : "not verified", envelope.evidence));
  std::vector<std::string> bounds;
  for (std::size_t i = 0; i < envelope.k_grid.size(); ++i) {
    Extent extent;
    for (const auto& [kind, products] : envelope.bounds) {
      if (const auto bound = products[i]) extent.add(*bound);
    }
    bounds.push_back(extent.text());
  }
  std::int64_t from = envelope.k_min;
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    if (i + 1 < bounds.size() && bounds[i + 1] == bounds[i]) continue;
    print_field("", fmt::format("K {:<18}S = 1 above M*N of {}",
                                fmt::format("{}-{}", from, envelope.k_grid[i]), bounds[i]));
    from = envelope.k_grid[i] + 1;
  }
}

void print_details(const Table& table) {
  print_summary(table);
  print("");
  print_coverage(table);
  const TableDescription& description = table.description();
  if (!description.envelopes.empty()) {
    print("");
    print("A range of bounds is over the settings; --json has each.");
  }
  for (const Envelope& envelope : description.envelopes) print_envelope(envelope);
  if (!description.provenance.empty()) print("");
  for (const auto& [key, value] : description.provenance) print(fmt::format("{}: {}", key, value));
}

struct Verdict {
  std::string source;
  TableAudit audit;
};

/// `catalog`, if given, gets the table, as it would from MMAEMU_TABLE_PATH.
Verdict verify_file(const std::string& path, Catalog* catalog) {
  const detail::FileBytes file = detail::naming(path, [&] { return detail::map_file(path); });
  try {
    const Table table(file.bytes);
    if (catalog != nullptr) catalog->add(table);
    return {path, audit(table)};
  } catch (const InvalidArgumentError& error) {
    return {path, {.problems = {error.cause()}}};
  }
}

std::vector<Verdict> verify(const std::vector<std::string>& names) {
  std::vector<Verdict> verdicts;
  verdicts.reserve(names.size());
  const auto of_table = [](const Table& table) {
    return Verdict{table.description().id, audit(table)};
  };
  for (const std::string& name : names) {
    verdicts.push_back(names_file(name) ? verify_file(name, nullptr) : of_table(find_table(name)));
  }
  if (!names.empty()) return verdicts;
  Catalog catalog;
  for (const Table& table : catalog.tables()) verdicts.push_back(of_table(table));
  for (const std::string& file : user_table_files())
    verdicts.push_back(verify_file(file, &catalog));
  return verdicts;
}

}  // namespace

ExitCode tables_list_command(const TablesArguments& arguments) {
  Json list = Json::array();
  bool is_first = true;
  for (const Table& table : user_catalog()->tables()) {
    if (arguments.json) {
      list.push_back(summary_json(table));
      continue;
    }
    if (!std::exchange(is_first, false)) print("");
    print_summary(table);
  }
  if (arguments.json) print_json({{"tables", list}});
  return fine;
}

ExitCode tables_show_command(const TablesArguments& arguments) {
  const Table table = find_table(arguments.table);
  std::vector<std::string> exported;
  if (arguments.export_prefix) {
    exported = {*arguments.export_prefix + ".json", *arguments.export_prefix + ".csv"};
    if (arguments.export_prefix->ends_with('/')) {
      throw InvalidArgumentError("--export takes the start of two file names, not a folder");
    }
    for (const std::string& path : exported) {
      // They could be the files that the table was made from, with columns that it lacks.
      std::error_code unknown;
      if (std::filesystem::exists(path, unknown)) {
        throw InvalidArgumentError(path + " exists; remove it, or choose another prefix");
      }
    }
    Outputs outputs;
    OutputFile& description = outputs.open_raw(exported[0]);
    OutputFile& rows = outputs.open_raw(exported[1]);
    description.write_raw([&](const ByteSink& sink) { export_description(table, sink); });
    rows.write_raw([&](const ByteSink& sink) { export_rows(table, sink); });
    outputs.commit();
  }
  if (arguments.json) {
    Json json = detail::table_json(table);
    json["exported"] = exported;
    print_json(json);
  } else if (exported.empty()) {
    print_details(table);
  } else {
    print_summary(table);
    print_field("exported", fmt::format("{} and {}", exported[0], exported[1]));
  }
  return fine;
}

ExitCode tables_verify_command(const TablesArguments& arguments) {
  Json list = Json::array();
  bool all_sound = true;
  for (const auto& [source, audit] : verify(arguments.tables)) {
    const auto& [rows, split_rows, unverified, problems] = audit;
    all_sound = all_sound && problems.empty();
    list.push_back({{"source", source},
                    {"ok", problems.empty()},
                    {"rows", rows},
                    {"split_rows", split_rows},
                    {"unverified_split_rows", unverified},
                    {"problems", problems}});
    if (arguments.json) continue;
    if (problems.empty()) {
      print_field("ok", fmt::format("{}: {}; {} split, {} of them not verified", source,
                                    counted(rows, "row"), split_rows, unverified));
    }
    for (const std::string& problem : problems) {
      print_field("FAILED", fmt::format("{}: {}", source, problem));
    }
  }
  if (arguments.json) print_json({{"ok", all_sound}, {"tables", list}});
  return all_sound ? fine : refused;
}

ExitCode tables_score_command(const TablesArguments& arguments) {
  const auto [all, split, confident] = score_predictions(find_table(arguments.table));
  Json json;
  for (const auto& [key, rows, share] : {std::tuple{"all", "predictions", all},
                                         {"split", "predictions of rows that split", split},
                                         {"confident", "confident predictions", confident}}) {
    json[key] = {{"rows", share.rows}, {"right", share.right}};
    if (arguments.json) continue;
    // Rounded down, so that only none wrong reads as 100%.
    const std::int64_t hundredths = 10'000 * share.right / std::max<std::int64_t>(share.rows, 1);
    print(share.rows == 0 ? fmt::format("no {}", rows)
                          : fmt::format("{}.{:02}% right, of {} {}", hundredths / 100,
                                        hundredths % 100, share.rows, rows));
  }
  if (arguments.json) print_json(json);
  return fine;
}

ExitCode tables_import_command(const TablesArguments& arguments) {
  require_table_file(arguments.output);
  if (detail::lowercase(arguments.rows).ends_with(".json")) {
    throw InvalidArgumentError("give the JSON description first, then the CSV of rows");
  }
  const auto read = [](const std::string& path) {
    return detail::naming(path, [&] { return open_input(path); });
  };
  const detail::FileBytes description = read(arguments.description);
  const detail::FileBytes rows = read(arguments.rows);
  Outputs outputs;
  OutputFile& output = outputs.open_raw(arguments.output);
  const Table table(import_table(description.bytes, rows.bytes));

  std::vector<std::string> notes = audit(table).problems;
  for (const Profile& profile : table.description().profiles) {
    const std::int64_t workspace = profile.workspace.value_or(0);
    if (workspace > 0 &&
        std::ranges::count(table.settings(), workspace, &Setting::workspace) == 0) {
      notes.push_back(fmt::format("no row has the workspace of {}, {}", profile.name, workspace));
    }
  }
  try {
    Catalog().add(table);
  } catch (const InvalidArgumentError& error) {
    notes.push_back("it cannot go on MMAEMU_TABLE_PATH as it is: " + error.cause());
  }
  output.write_raw([&](const ByteSink& sink) { sink(table.file()); });
  outputs.commit();

  for (const std::string& note : notes) say("note", note);
  if (arguments.json) {
    Json json = summary_json(table);
    json["output"] = arguments.output;
    json["notes"] = notes;
    print_json(json);
  } else {
    print_summary(table);
    print_field("output", arguments.output);
  }
  return fine;
}

}  // namespace mmaemu::cli
