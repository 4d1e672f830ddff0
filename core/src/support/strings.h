// Small helpers for reading names and writing messages.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mmaemu::detail {

std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// The whole of `text` as a decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// The place of `text` among `names`, with "-" or "_" and in any letter case. Throws
/// UnknownNameError, which calls it `what`.
std::ptrdiff_t index_of_name(std::string_view what, std::span<const std::string_view> names,
                             std::string_view text);

/// With control characters replaced, so that a user's text cannot drive a terminal.
std::string printable(std::string_view text);

/// A user's text, made fit for a message: printable, shortened and in quotes.
std::string quote(std::string_view text);

/// "1 row", "2 rows"
std::string counted(std::int64_t count, std::string_view noun);

/// "32 MiB", or "1000 bytes" if no larger unit is exact
std::string size_text(std::int64_t bytes);

/// "[2, 3]"
std::string shape_text(std::span<const std::int64_t> shape);

/// The place in an array of this shape that has the given row-major index.
std::vector<std::int64_t> unravel(std::int64_t index, std::span<const std::int64_t> shape);

/// "a, b, c", from the name that `name_of` gives each item.
template <class Range, class NameOf>
std::string join(const Range& items, NameOf name_of) {
  std::string text;
  for (const auto& item : items) {
    text += text.empty() ? "" : ", ";
    text += name_of(item);
  }
  return text;
}

}  // namespace mmaemu::detail
