#include "io/cache.h"

#include <fmt/format.h>

#include <filesystem>

#include "io/location.h"
#include "io/machine.h"
#include "mmaemu/io.h"
#include "splitk/container.h"
#include "support/naming.h"

namespace mmaemu::detail {
namespace {

std::filesystem::path entry_path(std::string_view kind, std::string_view key) {
  std::filesystem::path folder = variable("MMAEMU_CACHE_DIR");
  if (folder.empty()) {
    folder = variable("XDG_CACHE_HOME");
    if (folder.empty() && variable("HOME").empty())
      throw InvalidArgumentError("there is no home folder");
    if (folder.empty()) folder = variable("HOME") + "/.cache";
    folder /= "mmaemu";
  }
  return folder / "libmmaemu" / fmt::format("{}-{:016x}", kind, std::hash<std::string_view>()(key));
}

std::string entry_start(std::string_view key) { return fmt::format("{}\n{}", key.size(), key); }

OutputFile open_entry(std::string_view kind, std::string_view key) {
  const std::filesystem::path path = entry_path(kind, key);
  std::error_code fails_again_below;
  std::filesystem::create_directories(path.parent_path(), fails_again_below);
  return {OutputFile::Raw{}, path};
}

}  // namespace

std::optional<std::string> read_cache(std::string_view kind, std::string_view key) {
  try {
    // The frame's checksum finds damage.
    const Unpacked entry = unpack_frame(map_file(entry_path(kind, key)).bytes);
    const std::string start = entry_start(key);
    if (!entry.contents.starts_with(start)) return std::nullopt;
    return std::string(entry.contents.substr(start.size()));
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_cache(std::string_view kind, std::string_view key, std::string_view value) {
  try {
    OutputFile file = open_entry(kind, key);
    file.write_raw([&](const ByteSink& sink) { sink(pack_frame(entry_start(key).append(value))); });
    file.commit();
  } catch (const Error&) {
    return;
  }
}

void check_cache_is_writable() {
  naming("the cache, which MMAEMU_CACHE_DIR can move", [] { open_entry("trial", ""); });
}

}  // namespace mmaemu::detail
