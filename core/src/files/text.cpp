// Matrices as text, one row a line. Whatever could be read in two ways is refused.
#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "files/cells.h"
#include "files/codecs.h"
#include "mmaemu/error.h"
#include "numerics/float_mode.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {
namespace {

constexpr std::string_view digits = "0123456789";

template <class Float>
std::optional<Float> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Float value = 0;
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto result = fast_float::from_chars(begin, end, value);
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
  return value;
}

/// Whether a cell is a number, a botched one or a missing one, and so not part of a heading.
bool looks_like_data(std::string_view cell) {
  constexpr std::array<std::string_view, 4> missing{"na", "n/a", "null", "none"};
  return cell.find_first_of("0123456789+-.") == 0 || parse_number<double>(cell) ||
         is_spreadsheet_error(cell) || std::ranges::find(missing, lowercase(cell)) != missing.end();
}

bool is_data(std::string_view cell) { return !cell.empty() && looks_like_data(unquote(cell)); }

/// 0, 1, 2...: what pandas calls columns that have no names.
bool counts_from_zero(std::span<const std::string_view> cells) {
  std::int64_t expected = 0;
  return std::ranges::all_of(
      cells, [&](std::string_view cell) { return parse_integer(unquote(cell)) == expected++; });
}

/// "1,234" is a thousand and more in English, and just over one in German.
bool could_be_thousands(std::string_view number) {
  number.remove_prefix(std::min(number.find_first_of(digits), number.size()));
  const std::size_t comma = number.find(',');
  return comma >= 1 && comma <= 3 && number.size() == comma + 4 && !number.starts_with('0') &&
         number.find_first_not_of(digits, comma + 1) == npos;
}

class TextReader {
 public:
  explicit TextReader(const TextOptions& options)
      : options_(options), has_labels_(options.index.value_or(false)) {}

  void read_line(std::string_view line) {
    ++line_;
    const std::string_view content = trim(line);
    if (is_comment(content)) return;
    line = line.substr(0, line.find(" # "));
    if (columns_ == 0 && content.starts_with("sep=") && content.size() == 5) {
      stated_separator_ = content.back();
      return;
    }
    if (columns_ == 0) separator_ = stated_separator_.value_or(find_separator(line));
    std::size_t dropped = 0;
    const Cells cells = split_cells(line, separator_, &dropped);
    // A spreadsheet writes a spacer so, and pandas a row of NaNs.
    if (cells.empty() && (dropped > 1 || !content.empty()) && empty_row_ == 0) empty_row_ = line_;
    if (cells.empty() || (columns_ == 0 && !begin_data(cells))) return;
    has_empty_column_ = has_empty_column_ || dropped > 0 || margin_ > (has_labels_ ? 1 : 0);
    index_counts_ = index_counts_ && parse_integer(unquote(cells[0])) == rows_;
    ++rows_;
    read_row(cells);
  }

  TensorFile finish() && {
    if (columns_ == 0) throw InvalidArgumentError(suspect_.value_or("there are no numbers in it"));
    refuse_possible_labels();
    if (empty_row_ > 0) {
      notes_.push_back(
          fmt::format("rows of empty cells, the first on line {}, are left out", empty_row_));
    }
    if (has_empty_column_) notes_.emplace_back("empty columns at the side are left out");
    if (unclear_comma_ && !clear_comma_) throw InvalidArgumentError(*unclear_comma_);
    const auto columns = static_cast<std::int64_t>(columns_);
    const auto values = std::make_shared<std::vector<double>>(std::move(values_));
    const Tensor tensor{
        ElementType::fp64, {std::ssize(*values) / columns, columns}, false, values->data(), values};
    data_bytes(tensor);
    return {tensor, std::move(notes_)};
  }

 private:
  [[nodiscard]] std::string at_cell(std::size_t index, std::string_view problem) const {
    return fmt::format("line {}, column {}: {}", line_, index + 1, problem);
  }

  /// pandas writes 0, 1, 2... for columns and rows that have no names.
  void refuse_possible_labels() const {
    std::string cause;
    std::vector<Remedy> remedies;
    if (doubtful_header_ > 0 && (rows_ > 1 || headings_ > 0)) {
      cause = fmt::format("line {} counts from 0, so it may be a heading", doubtful_header_);
      remedies = {{"header", "", "if the first row holds labels"},
                  {"no_header", "", "if it is data"}};
    }
    const bool counts = index_counts_ && (rows_ > 1 || headings_ > 0);
    if (!options_.index && margin_ == 0 && columns_ > 1 && (counts || names_index_)) {
      cause +=
          fmt::format("{}the first column {}, so it may be an index", cause.empty() ? "" : "; and ",
                      counts ? "counts from 0" : "alone has a name");
      remedies.insert(remedies.end(), {{"index", "", "if the first column holds labels"},
                                       {"no_index", "", "if it is data"}});
    }
    if (!cause.empty()) throw InvalidArgumentError(cause, remedies);
  }

  /// Whether the line may be the one that labels the columns: the first, or one below a title.
  [[nodiscard]] bool may_label_columns(const Cells& cells) const {
    return options_.header != false &&
           (headings_ == 0 || (heading_width_ == 1 && cells.size() > 1));
  }

  /// False if the line is no heading. `first` is its first cell with text, after any label.
  bool read_heading(const Cells& cells, std::size_t first) {
    const bool may_only_be_title = options_.header == false;
    if (may_only_be_title && (cells.size() > 1 || is_data(cells[0]))) return false;
    const bool is_first = headings_ == 0;
    const bool rest_counts = cells.size() > 1 && counts_from_zero(std::span(cells).subspan(1));
    const bool names_columns =
        may_label_columns(cells) && cells[0].empty() && !cells[1].empty() &&
        (rest_counts || (is_first && (options_.header || std::ranges::none_of(cells, is_data))));
    const bool names_index = is_first && rest_counts && !cells[0].empty() && !is_data(cells[0]);
    const bool is_stated = options_.header == true &&
                           (is_first || (may_label_columns(cells) && counts_from_zero(cells)));
    const bool is_known = names_columns || names_index || is_stated;
    if (!is_known && is_data(cells[first])) return false;

    ++headings_;
    heading_width_ = cells.size();
    has_two_levels_ = cells.size() > 2 && cells[0].empty() && cells[1].empty();
    has_labels_ = options_.index.value_or(has_labels_ || names_columns);
    names_index_ = names_index_ || names_index;
    if (names_index && !options_.header) doubtful_header_ = line_;
    // If the data turns out as wide as this line, it is a row with a mistake, not a title.
    if (!is_known && (may_only_be_title || std::ranges::any_of(cells, is_data))) {
      suspect_ = suspect_.value_or(at_cell(first, quote(cells[first]) + " is not a number"));
      suspect_width_ = cells.size();
    }
    return true;
  }

  /// Decides whether the line is the first row, and where rows start.
  bool begin_data(const Cells& cells) {
    std::size_t first = has_labels_ ? 1 : 0;
    while (first < cells.size() && cells[first].empty()) ++first;
    if (first == cells.size() && (options_.header != true || headings_ > 0)) return false;
    if (read_heading(cells, first)) return false;

    if (suspect_ && suspect_width_ == cells.size()) throw InvalidArgumentError(*suspect_);
    margin_ = first;
    // R's write.table quotes its labels, and gives them no cell in the heading. A cell with a
    // comma is quoted for that reason, and is a number.
    if (!options_.index && headings_ > 0 && heading_width_ + 1 == cells.size() &&
        cells[0].starts_with('"') && !cells[1].starts_with('"') && cells[0].find(',') == npos) {
      has_labels_ = true;
      margin_ = 1;
    }
    columns_ = cells.size() - margin_;
    first_row_line_ = line_;
    has_labels_ = has_labels_ && !cells[0].empty();
    if (headings_ > 0) {
      notes_.push_back(fmt::format("the text before line {} is taken as a heading{}", line_,
                                   has_labels_ ? ", and the first column as labels" : ""));
      // Above labels that are numbers, a name is no row's label.
      if (has_labels_ && is_data(cells[0])) doubtful_header_ = 0;
    }
    if (may_label_columns(cells) && counts_from_zero(cells) && !has_labels_)
      doubtful_header_ = line_;
    if (has_two_levels_ && margin_ < 2 && options_.index != false) {
      throw InvalidArgumentError(
          "the heading has no name for the first two columns, which may be an index of two levels; "
          "leave it out",
          {{"no_index", "", "if they are data"}});
    }
    return true;
  }

  void read_row(const Cells& cells) {
    for (std::size_t index = has_labels_ ? 1 : 0; index < cells.size(); ++index) {
      if (index >= margin_) {
        values_.push_back(read_cell(cells[index], index));
      } else if (!cells[index].empty()) {
        throw InvalidArgumentError(
            fmt::format("line {}, column {}: the cell is empty", first_row_line_, index + 1));
      }
    }
    if (cells.size() != margin_ + columns_) {
      throw InvalidArgumentError(fmt::format("line {} has {} column{}, but line {} has {}", line_,
                                             cells.size(), cells.size() == 1 ? "" : "s",
                                             first_row_line_, margin_ + columns_));
    }
  }

  double read_cell(std::string_view cell, std::size_t index) {
    std::string number(unquote(cell));
    if (number.empty()) throw InvalidArgumentError(at_cell(index, "the cell is empty"));
    saw_point_ = saw_point_ || number.find('.') != npos;
    const std::size_t comma = number.find(',');
    if (comma != npos && (separator_ != ' ' || cell.starts_with('"'))) {
      if (!could_be_thousands(number)) {
        clear_comma_ = true;
      } else if (!unclear_comma_) {
        unclear_comma_ = at_cell(index, quote(number) +
                                            " could have a decimal comma or a thousands separator;"
                                            " write numbers with decimal points and no separators");
      }
      number[comma] = '.';
    }

    const auto value = parse_number<double>(number);
    if (!value) throw InvalidArgumentError(at_cell(index, quote(cell) + " is not a number"));
    if ((std::isinf(*value) || *value == 0) &&
        number.find_first_of("123456789") < number.find_first_of("eE")) {
      throw InvalidArgumentError(
          at_cell(index, quote(cell) + " is beyond the range of a 64-bit float"));
    }
    if (saw_point_ && (clear_comma_ || unclear_comma_)) {
      throw InvalidArgumentError(
          at_cell(index, "numbers have both points and commas; use decimal points alone"));
    }
    return *value;
  }

  TextOptions options_;
  std::vector<double> values_;
  std::vector<std::string> notes_;
  std::int64_t line_ = 0;
  std::int64_t first_row_line_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t empty_row_ = 0;  ///< the line of the first
  bool has_empty_column_ = false;
  std::int64_t doubtful_header_ = 0;  ///< its line
  bool index_counts_ = true;
  bool has_two_levels_ = false;
  bool names_index_ = false;  ///< the heading is a name, and then 0, 1, 2...
  std::int64_t headings_ = 0;
  std::size_t heading_width_ = 0;
  std::optional<char> stated_separator_;
  char separator_ = ' ';
  bool has_labels_;          ///< the first column names the rows, as pandas and R write it
  std::size_t margin_ = 0;   ///< cells before a row's first value
  std::size_t columns_ = 0;  ///< 0 until the first row
  std::optional<std::string> suspect_;
  std::size_t suspect_width_ = 0;
  bool saw_point_ = false;
  bool clear_comma_ = false;
  std::optional<std::string> unclear_comma_;
};

}  // namespace

TensorFile read_text(std::span<const std::byte> bytes, const TextOptions& options) {
  const DefaultFloatMode float_mode;
  const std::string text = plain_text(as_text(bytes));
  TextReader reader(options);
  for_each_line(text, [&](std::string_view line) { reader.read_line(line); });
  return std::move(reader).finish();
}

void write_text(const Matrix& matrix, char separator, const ByteSink& sink) {
  std::string piece;
  for (std::int64_t row = 0; row < matrix.rows && matrix.columns > 0; ++row) {
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      // The shortest text that gives the same double, so that reading it back rounds nothing. A
      // first 0 could start a heading or an index, and 0.0 cannot.
      const double value = matrix.value(row, column);
      fmt::format_to(std::back_inserter(piece), "{}{}{}", value,
                     row == 0 && column == 0 && value == 0 ? ".0" : "",
                     column + 1 < matrix.columns ? separator : '\n');
      if (piece.size() < 1 << 16) continue;
      write_string(piece, sink);
      piece.clear();
    }
  }
  write_string(piece, sink);
}

}  // namespace detail

std::optional<float> parse_float(std::string_view text) {
  const detail::DefaultFloatMode float_mode;
  return detail::parse_number<float>(detail::trim(text));
}

}  // namespace mmaemu
