// What the commands of `tables` share.
#pragma once

#include <string>

#include "cli/console.h"
#include "mmaemu/table.h"

namespace mmaemu::cli {

/// Whether the text is a path, and not an id or a profile.
bool names_file(const std::string& text);
/// For an output. Throws InvalidArgumentError unless it ends in .zst.
void require_table_file(const std::string& path);
/// A file, a table's id, or one of its profiles.
Table find_table(const std::string& text);

Json summary_json(const Table& table);
void print_summary(const Table& table);

}  // namespace mmaemu::cli
