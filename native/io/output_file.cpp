#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <random>

#include "io/location.h"
#include "mmaemu/io.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

namespace fs = std::filesystem;
using detail::throw_system_error;

/// `-o model.safetensors:y` reads like adding a tensor, and would destroy the model.
void protect_other_tensors(const std::string& path, const std::vector<std::string>& names) {
  std::vector<std::string> present;
  std::error_code is_missing;
  if (fs::file_size(path, is_missing) == 0 || is_missing) return;
  try {
    present = safetensors_names(detail::map_file(path).bytes);
  } catch (const InvalidArgumentError& error) {
    throw InvalidArgumentError(
        fmt::format("the file may hold other tensors, but cannot be read ({}); choose another "
                    "file, or remove this one",
                    error.cause()));
  }
  std::erase_if(present, [&](const auto& name) { return std::ranges::count(names, name) != 0; });
  if (present.empty()) return;
  throw InvalidArgumentError(
      fmt::format("the file holds the tensor {}, which writing would destroy; choose another file, "
                  "or remove this one",
                  detail::quote(present[0])));
}

/// Also follows a link whose target does not exist yet. A loop is an error.
fs::path resolve_links(const fs::path& path) {
  try {
    fs::path resolved = fs::weakly_canonical(fs::absolute(path));
    if (!fs::is_symlink(resolved)) return resolved;
    return fs::weakly_canonical(resolved.parent_path() / fs::read_symlink(resolved));
  } catch (const fs::filesystem_error& error) {
    throw InvalidArgumentError("cannot write the file: " + error.code().message());
  }
}

/// Keeps another process from replacing a file between our look at it and our own renaming.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    // Where a file system has no locks, the look still comes just before.
    flock(descriptor_, LOCK_EX);
  }
  ~FolderLock() { close(descriptor_); }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

void write_all(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        write(descriptor, bytes.data(), std::min<size_t>(bytes.size(), 1 << 24));
    if (written < 0 && errno != EINTR) throw_system_error("write the file");
    if (written > 0) bytes = bytes.subspan(static_cast<std::size_t>(written));
  }
}

}  // namespace

OutputFile::OutputFile(const std::string& location, std::vector<std::string> names)
    : location_(location), names_(std::move(names)) {
  detail::naming(location_, [&] {
    const detail::Location parts = detail::parse_location(location_);
    kind_ = file_kind(parts.path);
    if (names_.size() != 1 && (kind_ != FileKind::safetensors || !parts.tensor.empty())) {
      throw InvalidArgumentError("several tensors need a .safetensors file, with no :NAME");
    }
    if (!parts.tensor.empty()) names_ = {parts.tensor};

    create_temporary(parts.path);
  });
}

OutputFile::OutputFile(Raw /*tag*/, std::string path) : location_(std::move(path)) {
  detail::naming(location_, [&] { create_temporary(location_); });
}

void OutputFile::create_temporary(const std::string& destination) {
  path_ = resolve_links(destination);
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (exists) {
    if (!S_ISREG(existing.st_mode)) throw InvalidArgumentError("this is not a regular file");
    if (access(path_.c_str(), W_OK) != 0) throw_system_error("write the file");
    if (kind_ == FileKind::safetensors) protect_other_tensors(path_, names_);
  }

  std::random_device random;
  temporary_path_ =
      fs::path(path_).replace_filename(fmt::format(".mmaemu-{:08x}{:08x}", random(), random()));
  descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw_system_error("write in its folder");
  if (exists) fchmod(descriptor_, existing.st_mode & 0777);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!committed_) unlink(temporary_path_.c_str());
}

void OutputFile::write(std::vector<NamedMatrix> tensors) {
  write_raw([&](const ByteSink& sink) {
    if (tensors.size() != names_.size() || names_.empty()) {
      throw InvalidArgumentError("the file takes a tensor for each of its names");
    }
    for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i].name = names_[i];
    write_tensors(kind_, tensors, sink);
  });
}

void OutputFile::write_raw(const std::function<void(const ByteSink&)>& produce) {
  detail::naming(location_, [&] {
    if (lseek(descriptor_, 0, SEEK_CUR) != 0)
      throw InvalidArgumentError("the file is written once");
    produce([&](std::span<const std::byte> bytes) { write_all(descriptor_, bytes); });
    if (fsync(descriptor_) != 0) throw_system_error("write the file");
    written_ = true;
  });
}

void OutputFile::check_destination() const {
  if (kind_ == FileKind::safetensors)
    detail::naming(location_, [&] { protect_other_tensors(path_, names_); });
}

void OutputFile::commit() {
  std::optional<FolderLock> lock;
  if (kind_ == FileKind::safetensors) lock.emplace(fs::path(path_).parent_path());
  check_destination();
  detail::naming(location_, [&] {
    if (!written_) throw InvalidArgumentError("the file has not been written");
    if (rename(temporary_path_.c_str(), path_.c_str()) != 0) throw_system_error("replace the file");
    committed_ = true;
  });
}

void save_matrix(const std::string& location, const Matrix& matrix) {
  OutputFile file(location);
  file.write({{.matrix = matrix, .shape = {matrix.rows, matrix.columns}}});
  file.commit();
}

}  // namespace mmaemu
