#include "cli/tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/plan_report.h"
#include "mmaemu/environment.h"
#include "mmaemu/io.h"

namespace mmaemu::cli {

bool names_file(const std::string& text) {
  return detail::lowercase(text).ends_with(".zst") || text.find('/') != std::string::npos;
}

void require_table_file(const std::string& path) {
  if (!detail::lowercase(path).ends_with(".zst"))
    throw InvalidArgumentError(path + ": a table's file name ends in .zst");
}

Table find_table(const std::string& text) {
  if (names_file(text)) return load_table(text);
  const std::vector<Table> tables = user_catalog()->tables();
  const std::string key = detail::lowercase(text);
  for (const Table& table : tables) {
    const TableDescription& description = table.description();
    if (description.id == key ||
        std::ranges::count(description.profiles, key, &Profile::name) > 0) {
      return table;
    }
  }
  throw UnknownNameError(fmt::format(
      "{} is not a .zst file, a table or a table's profile; the tables are {}", detail::quote(text),
      detail::join(tables, [](const Table& table) { return table.description().id; })));
}

Json summary_json(const Table& table) {
  Json json = detail::table_json(table);
  json.erase("settings");
  json.erase("envelopes");
  return json;
}

void print_summary(const Table& table) {
  const TableDescription& description = table.description();
  Coverage total;
  for (const Setting& setting : table.settings()) {
    const Coverage coverage = table.coverage(setting);
    total.rows += coverage.rows;
    total.split_rows += coverage.split_rows;
  }
  print_field("table", fmt::format("{} ({} bytes)", description.id, table.file().size()));
  print_field("platform", describe(description.device));
  print_field("profiles",
              detail::join(description.profiles, [](const Profile& row) { return row.name; }));
  print_field("rows",
              fmt::format("{}, of which {} split; {}", total.rows, total.split_rows,
                          counted(std::ssize(description.verified), "verified combination")));
}

}  // namespace mmaemu::cli
