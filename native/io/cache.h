// What is slow to find again, kept for this user. Any trouble with the cache is a miss.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mmaemu::detail {

/// `kind` starts the file's name. `key` is all that the value depends on, and is compared whole.
std::optional<std::string> read_cache(std::string_view kind, std::string_view key);

/// The entry appears whole or not at all, so processes can share the cache.
void write_cache(std::string_view kind, std::string_view key, std::string_view value);

/// For a command whose only work is to fill it. Throws InvalidArgumentError.
void check_cache_is_writable();

}  // namespace mmaemu::detail
