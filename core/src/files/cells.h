// Lines and cells of text, as people and spreadsheets save it.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace mmaemu::detail {

inline constexpr std::size_t npos = std::string_view::npos;

using Cells = std::vector<std::string_view>;

/// UTF-8 with plain line ends, blanks and minus signs. Spreadsheets' "Unicode text" is UTF-16.
std::string plain_text(std::string_view bytes);

template <class Visit>
void for_each_line(std::string_view text, Visit visit) {
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find('\n', begin), text.size());
    visit(text.substr(begin, end - begin));
    begin = end + 1;
  }
}

/// #N/A, #DIV/0!, #NAME? and the like.
bool is_spreadsheet_error(std::string_view cell);

/// A line that starts with #, but not with a spreadsheet's error.
bool is_comment(std::string_view line);

/// A blank stands for any run of blanks.
char find_separator(std::string_view line);

/// Cells keep their quotes. Empty ones at the end are dropped, and counted in `dropped`.
Cells split_cells(std::string_view line, char separator, std::size_t* dropped = nullptr);

std::string_view unquote(std::string_view cell);

}  // namespace mmaemu::detail
