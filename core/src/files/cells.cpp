#include "files/cells.h"

#include <utf8.h>

#include <array>

#include "mmaemu/error.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  if (text.find(from) == npos) return;
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = text.find(from); at != npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  text = std::move(result.append(text, done));
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    const std::size_t high = bytes.starts_with('\xFF') ? 1 : 0;
    std::u16string units;
    for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
      units += static_cast<char16_t>(static_cast<unsigned char>(bytes[at + high]) << 8 |
                                     static_cast<unsigned char>(bytes[at + 1 - high]));
    }
    try {
      utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
    } catch (const utf8::exception&) {
      throw InvalidArgumentError("it starts as UTF-16 text, but is not valid UTF-16");
    }
  } else {
    text = bytes;
  }
  if (text.find('\0') != npos) {
    throw InvalidArgumentError("it holds NUL bytes; save it as UTF-8 text");
  }
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> spellings{
      {{"\r\n", "\n"},
       {"\r", "\n"},
       {"\x1A", ""},
       {"\uFEFF", ""},
       {"\u00A0", " "},
       {"\u2212", "-"}}};
  for (const auto& [from, to] : spellings) replace_all(text, from, to);
  return text;
}

bool is_spreadsheet_error(std::string_view cell) {
  return cell.starts_with('#') && (cell == "#N/A" || cell.ends_with('!') || cell.ends_with('?'));
}

bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return false;
  const std::size_t end = line.find_first_of(",;| \t");
  const std::string_view first = line.substr(0, end);
  // In other languages an error is capitals (#NV), or just ####. Only a separator shows it a cell.
  const bool is_cell = end != npos && line[end] != ' ' && first.size() > 2 &&
                       first.find_first_of("abcdefghijklmnopqrstuvwxyz123456789") == npos;
  return !is_cell && !is_spreadsheet_error(first);
}

char find_separator(std::string_view line) {
  std::string unquoted;
  bool in_quotes = false;
  for (const char letter : line) {
    in_quotes = in_quotes != (letter == '"');
    if (!in_quotes) unquoted += letter;
  }
  if (unquoted.find(",\t") != npos) return ',';
  for (const char separator : {';', '|', '\t', ','}) {
    if (unquoted.find(separator) != npos) return separator;
  }
  return ' ';
}

Cells split_cells(std::string_view line, char separator, std::size_t* dropped) {
  Cells cells;
  bool in_quotes = false;
  std::size_t begin = 0;
  for (std::size_t at = 0; at <= line.size(); ++at) {
    if (at < line.size()) {
      in_quotes = in_quotes != (line[at] == '"');
      if (in_quotes || line[at] != separator) continue;
    }
    std::string_view cell = trim(line.substr(begin, at - begin));
    if (cell == "\"\"") cell = {};
    if (separator != ' ' || !cell.empty()) cells.push_back(cell);
    begin = at + 1;
  }
  const std::size_t all = cells.size();
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  if (dropped != nullptr) *dropped = all - cells.size();
  return cells;
}

std::string_view unquote(std::string_view cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return cell;
  return trim(cell.substr(1, cell.size() - 2));
}

}  // namespace mmaemu::detail
