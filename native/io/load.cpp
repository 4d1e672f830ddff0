#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "io/location.h"
#include "mmaemu/io.h"
#include "request/checkpoint.h"

namespace mmaemu {
namespace detail {

void throw_system_error(std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  throw InvalidArgumentError(fmt::format("cannot {}: {}", action, reason));
}

MappedFile map_file(const std::string& path) {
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

}  // namespace detail

TensorFile load_tensor(const std::string& location) {
  const detail::Location parts = detail::parse_location(location);
  return detail::naming(parts.path, [&] {
    const FileKind kind = file_kind(parts.path);
    const detail::MappedFile file = detail::map_file(parts.path);
    TensorFile result = read_tensor(kind, file.bytes, file.owner, parts.tensor);
    result.tensor.label = location;
    return result;
  });
}

Quantized load_quantized(const std::string& location, std::optional<Format> format,
                         std::optional<Recipe> recipe) {
  detail::StoredOperand operand{load_tensor(location).tensor, format};
  const detail::Location parts = detail::parse_location(location);
  if (!parts.tensor.empty()) {
    detail::naming(parts.path, [&] {
      const detail::MappedFile file = detail::map_file(parts.path);
      read_companions(file.bytes, file.owner, parts.tensor, operand);
    });
  }
  return settle(operand, recipe);
}

Table load_table(const std::string& path) {
  return detail::naming(path, [&] { return Table(detail::map_file(path).bytes); });
}

}  // namespace mmaemu
