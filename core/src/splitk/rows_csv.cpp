#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "files/cells.h"
#include "files/codecs.h"
#include "mmaemu/error.h"
#include "numerics/matrices.h"
#include "splitk/text_forms.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {
namespace {

constexpr std::array<std::string_view, 13> headings{
    "M",    "N",     "K",      "a", "b", "out", "fast", "workspace", "S", "custom_option",
    "bias", "merge", "k_order"};
constexpr std::size_t required_headings = 10;
constexpr std::string_view heading_line = "M,N,K,a,b,out,fast,workspace,S,custom_option";

std::string heading_key(std::string_view cell) {
  std::string key = lowercase(unquote(cell));
  std::erase_if(key, [](char letter) { return letter == '_' || letter == ' ' || letter == '-'; });
  return key;
}

/// pandas writes a column that has gaps as "2.0". "2.000" could be two thousand.
std::optional<std::int64_t> parse_whole(std::string_view text) {
  for (const std::string_view zeros : {".0", ",0", ".00", ",00"}) {
    if (text.ends_with(zeros)) return parse_integer(text.substr(0, text.size() - zeros.size()));
  }
  return parse_integer(text);
}

bool parse_flag(std::string_view text) {
  const std::string key = lowercase(text);
  if (parse_whole(key) == 1 || key == "true") return true;
  if (parse_whole(key) == 0 || key == "false") return false;
  throw InvalidArgumentError(quote(text) + " is not 0, 1, true or false");
}

struct NumberedRow : Row {
  std::int64_t line;
};

class RowReader {
 public:
  void read_line(std::string_view line) {
    ++line_;
    if (heading_.empty()) return try_heading(line);
    if (is_comment(trim(line))) return;
    if (std::ranges::count(line, '"') % 2 != 0) {
      throw InvalidArgumentError(fmt::format(
          "line {} of the rows has an open quote; a cell cannot hold a line break", line_));
    }
    cells_ = split_cells(line, separator_);
    if (cells_.empty() || cells_ == heading_) return;
    if (cells_.size() > heading_.size()) {
      throw InvalidArgumentError(fmt::format("line {} of the rows has {} cells, and the heading {}",
                                             line_, cells_.size(), heading_.size()));
    }
    if (std::ssize(rows_) == max_table_rows) {
      throw InvalidArgumentError(fmt::format("a table has at most {} rows", max_table_rows));
    }
    NumberedRow row{
        {{whole(workspace, 0, max_workspace),
          {read(a, parse_operand_format), read(b, parse_operand_format),
           read(out, parse_output_format), read(fast, parse_flag)}},
         {whole(m, 1, max_dimension), whole(n, 1, max_dimension), whole(k, 1, max_dimension)},
         {static_cast<int>(whole(splits, 1, max_splits))}},
        line_};
    if (row.heuristic.splits > 1) {
      row.heuristic.custom_option = static_cast<int>(whole(custom_option, 0, max_custom_option));
    }
    CallKind& kind = row.setting.kind;
    kind.fast = kind.fast && is_fp8(kind.a);
    if (!cell_in(bias).empty()) kind.bias = read(bias, parse_flag);
    if (!cell_in(merge).empty() && row.heuristic.splits > 1)
      row.heuristic.merge = read(merge, parse_merge);
    if (!cell_in(k_order).empty()) row.heuristic.k_order = read(k_order, parse_k_order);
    if (const char* misfit = misfit_of(kind, row.heuristic))
      throw InvalidArgumentError(fmt::format("line {} of the rows: {}", line_, misfit));
    if (is_16_bit(kind.a) && row.heuristic.splits > 1 && cell_in(merge).empty()) {
      throw InvalidArgumentError(
          fmt::format("line {} of the rows splits a 16-bit product, so it needs a merge: wide, "
                      "narrow or in-place",
                      line_));
    }
    rows_.push_back(row);
  }

  std::vector<Row> finish() && {
    if (heading_.empty()) {
      throw InvalidArgumentError(fmt::format("the rows lack the heading {}", heading_line));
    }
    if (rows_.empty()) throw InvalidArgumentError("there are no rows under the heading");
    std::ranges::stable_sort(rows_, {}, [](const Row& row) { return key_of(row); });
    std::vector<Row> distinct;
    const NumberedRow* last = nullptr;
    for (const NumberedRow& row : rows_) {
      if (last == nullptr || key_of(*last) != key_of(row)) {
        distinct.push_back(static_cast<const Row&>(row));
      } else if (last->heuristic != row.heuristic) {
        throw InvalidArgumentError(
            fmt::format("lines {} and {} of the rows give different splits for the same call",
                        last->line, row.line));
      }
      last = &row;
    }
    return distinct;
  }

 private:
  enum Column { m, n, k, a, b, out, fast, workspace, splits, custom_option, bias, merge, k_order };

  /// Titles may come first. NumPy writes its heading after a #.
  void try_heading(std::string_view line) {
    const bool is_marked = line.starts_with('#');
    if (is_marked) line = trim(line.substr(1));
    separator_ = find_separator(line);
    const Cells cells = split_cells(line, separator_);
    const auto is_number = [](std::string_view cell) {
      return parse_whole(unquote(cell)).has_value();
    };
    if (!is_marked && std::ranges::count_if(cells, is_number) >= 5) row_before_heading_ = line_;
    std::vector<std::string> keys(cells.size());
    std::ranges::transform(cells, keys.begin(), heading_key);
    const auto count = [&](std::string_view heading) {
      return std::ranges::count(keys, heading_key(heading));
    };
    if (std::ranges::count_if(headings, count) <= std::ptrdiff_t{required_headings} / 2) return;
    if (row_before_heading_ != 0) {
      throw InvalidArgumentError(
          fmt::format("line {} of the rows comes before the heading", row_before_heading_));
    }

    for (std::size_t column = 0; column < headings.size(); ++column) {
      const std::string_view heading = headings.at(column);
      if (count(heading) > 1 || (count(heading) == 0 && column < required_headings)) {
        throw InvalidArgumentError(
            fmt::format("the heading of the rows, on line {}, {} the column {}; it needs {}", line_,
                        count(heading) == 0 ? "lacks" : "repeats", heading, heading_line));
      }
      places_.at(column) = std::ranges::find(keys, heading_key(heading)) - keys.begin();
    }
    heading_ = cells;
  }

  [[nodiscard]] std::string_view cell_in(Column column) const {
    const std::size_t place = places_.at(column);
    return place < cells_.size() ? unquote(cells_[place]) : "";
  }

  template <class Parser>
  auto read(Column column, Parser parser) const -> decltype(parser("")) {
    try {
      const std::string_view cell = cell_in(column);
      if (cell.empty()) throw InvalidArgumentError("the cell is empty");
      return parser(cell);
    } catch (const InvalidArgumentError& error) {
      throw InvalidArgumentError(fmt::format("line {} of the rows, column {}: {}", line_,
                                             headings.at(column), error.cause()));
    }
  }

  [[nodiscard]] std::int64_t whole(Column column, std::int64_t least, std::int64_t most) const {
    return read(column, [&](std::string_view cell) {
      const auto value = parse_whole(cell);
      if (value && *value >= least && *value <= most) return *value;
      if (value && *value < 0 && column == splits) {
        throw InvalidArgumentError("a negative S is stream-K, which is not modelled; leave it out");
      }
      throw InvalidArgumentError(fmt::format("{} is not an integer from {} to {} in plain digits",
                                             quote(cell), least, most));
    });
  }

  std::vector<NumberedRow> rows_;
  std::int64_t line_ = 0;
  std::int64_t row_before_heading_ = 0;
  char separator_ = ',';
  Cells heading_;
  Cells cells_;
  std::array<std::size_t, headings.size()> places_{};
};

}  // namespace

Format parse_operand_format(std::string_view text) {
  const Format format = parse_format(text);
  if (is_ocp_fp8(format) || is_16_bit(format)) return format;
  throw InvalidArgumentError(
      fmt::format("an operand is e4m3, e5m2, fp16 or bf16, not {}", name(format)));
}

Format parse_output_format(std::string_view text) {
  const Format format = parse_format(text);
  check_output_format(format);
  return format;
}

std::vector<Row> parse_rows(std::string_view csv) {
  if (csv.size() > max_table_bytes) {
    throw InvalidArgumentError("the rows are larger than the limit of 1 GiB");
  }
  const std::string text = plain_text(csv);
  RowReader reader;
  for_each_line(text, [&](std::string_view line) { reader.read_line(line); });
  return std::move(reader).finish();
}

}  // namespace detail

void export_rows(const Table& table, const ByteSink& sink) {
  const bool has_more =
      std::ranges::any_of(table.settings(), detail::needs_format_2, &Setting::kind);
  std::string piece =
      fmt::format("{}{}\n", detail::heading_line, has_more ? ",bias,merge,k_order" : "");
  for (const Setting& setting : table.settings()) {
    const CallKind& kind = setting.kind;
    const std::string middle = fmt::format("{},{},{},{:d},{}", name(kind.a), name(kind.b),
                                           name(kind.out), kind.fast, setting.workspace);
    table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
      fmt::format_to(std::back_inserter(piece), "{},{},{},{},{},{}", shape.m, shape.n, shape.k,
                     middle, heuristic.splits, heuristic.custom_option);
      if (has_more)
        piece +=
            fmt::format(",{:d},{},{}", kind.bias, name(heuristic.merge), name(heuristic.k_order));
      piece += '\n';
      if (piece.size() >= 1 << 16) detail::write_string(std::exchange(piece, {}), sink);
    });
  }
  detail::write_string(piece, sink);
}

}  // namespace mmaemu
