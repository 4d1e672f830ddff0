#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "io/location.h"
#include "mmaemu/io.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {
namespace {

namespace fs = std::filesystem;

bool is_folder(const std::string& path) {
  std::error_code unknown;
  return fs::is_directory(path, unknown);
}

/// As parse_location(), and FOLDER:NAME too.
Location locate(const std::string& text) {
  Location parts = parse_location(text);
  if (parts.path != text) return parts;
  for (std::size_t colon = text.find(':'); colon != std::string::npos;
       colon = text.find(':', colon + 1)) {
    std::error_code unknown;
    if (is_folder(text.substr(0, colon)) && !fs::exists(text, unknown))
      return {text.substr(0, colon), text.substr(colon + 1)};
  }
  return parts;
}

/// Nothing for a file of another kind.
std::optional<Shards> shards_at(const std::string& path, const Reading& reading) {
  const bool is_whole = is_folder(path);
  if (!is_whole && !lowercase(path).ends_with(index_ending) &&
      file_kind(path) != FileKind::safetensors)
    return std::nullopt;
  const fs::path folder = is_whole ? fs::path(path) : fs::path(path).parent_path();
  const auto list = [folder] {
    std::vector<std::string> names;
    // A folder that cannot be listed has no other shard to find.
    std::error_code error;
    for (fs::directory_iterator at(folder / ".", error), end; !error && at != end;
         at.increment(error))
      names.push_back(at->path().filename());
    return names;
  };
  const auto open = [folder, &reading](const std::string& name) {
    return reading.open(folder / name);
  };
  return Shards({list, open}, is_whole ? "" : fs::path(path).filename().string());
}

TensorFile read_plain(const std::string& path, const Reading& reading) {
  const FileBytes file = reading.open(path);
  TensorFile result = read_tensor(file_kind(path), file.bytes, file.owner, {}, reading.text);
  result.tensor.label = path;
  return result;
}

}  // namespace

void throw_system_error(std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  throw InvalidArgumentError(fmt::format("cannot {}: {}", action, reason));
}

FileBytes map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw_system_error("open the file");
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &descriptor, [](const int* open_descriptor) { close(*open_descriptor); });

  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw_system_error("read the file");
  if (!S_ISREG(status.st_mode)) {
    throw InvalidArgumentError(S_ISDIR(status.st_mode) ? "this is a folder, not a file"
                                                       : "this is not a regular file");
  }
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (memory == MAP_FAILED) throw_system_error("map the file into memory");
  return {{static_cast<const std::byte*>(memory), size},
          std::shared_ptr<void>(memory, [size](void* mapped) { munmap(mapped, size); })};
}

TensorFile load_tensor(const std::string& location, const Reading& reading) {
  const Location parts = locate(location);
  return naming(parts.path, [&]() -> TensorFile {
    auto shards = shards_at(parts.path, reading);
    if (!shards) return read_plain(parts.path, reading);
    Tensor tensor = shards->read(shards->find(parts.tensor));
    tensor.label = location;
    return {tensor};
  });
}

StoredTensor load_stored(const std::string& location, const StoredOptions& options,
                         const Reading& reading) {
  const Location parts = locate(location);
  return naming(parts.path, [&]() -> StoredTensor {
    if (auto shards = shards_at(parts.path, reading))
      return read_stored(*shards, parts.tensor, location, options);
    auto [tensor, notes] = read_plain(parts.path, reading);
    return {{std::move(tensor), options.format}, {}, std::move(notes)};
  });
}

}  // namespace detail

TensorFile load_tensor(const std::string& location, const TextOptions& text) {
  return detail::load_tensor(location, detail::Reading{text});
}

Quantized load_quantized(const std::string& location, std::optional<Format> format,
                         std::optional<Recipe> recipe) {
  return settle(detail::load_stored(location, {format, recipe}).operand, recipe);
}

Table load_table(const std::string& path) {
  return detail::naming(path, [&] { return Table(detail::map_file(path).bytes); });
}

}  // namespace mmaemu
