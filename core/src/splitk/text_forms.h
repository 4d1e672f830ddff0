// The two texts that describe a table: JSON for the platform, and CSV for the rows.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "splitk/rows.h"

namespace mmaemu::detail {

void check_description_size(std::size_t bytes);

/// Checks every field, and fills in those that were left out. Throws InvalidArgumentError.
TableDescription parse_description(std::string_view json);
/// With no field left out. An indent of -1 gives one line.
std::string write_description(const TableDescription& description, int indent);

/// In the order of key_of(), without repeats. Throws InvalidArgumentError.
std::vector<Row> parse_rows(std::string_view csv);

/// From valid rows, in any order and without repeats. There may be none.
Table table_of(const TableDescription& description, std::vector<Row> rows);

/// The formats that a table takes: FP8 or 16 bits for an operand, and all but tf32 for an output.
Format parse_operand_format(std::string_view text);
Format parse_output_format(std::string_view text);

}  // namespace mmaemu::detail
