#include "cli/input_files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <list>

#include "cli/console.h"

namespace mmaemu::cli {
namespace {

namespace fs = std::filesystem;

struct InputFile {
  std::string path;
  struct stat status;
  fs::file_time_type written;
  std::span<const std::byte> bytes;
  std::weak_ptr<const void> mapping;
  LastWords last_words;

  /// Not if another file has since taken its name.
  [[nodiscard]] bool is_at(const std::string& other, struct stat& now) const {
    return stat(other.c_str(), &now) == 0 && now.st_dev == status.st_dev &&
           now.st_ino == status.st_ino;
  }
};

// The newest first, since it may be mapped where an older one was.
std::list<InputFile> input_files;

InvalidArgumentError changed_input(const std::string& path, bool is_shorter) {
  return InvalidArgumentError(fmt::format("{}: the file was {} during the run", path,
                                          is_shorter ? "truncated" : "changed"));
}

}  // namespace

detail::FileBytes open_input(const std::string& path) {
  detail::FileBytes file = detail::map_file(path);
  const InvalidArgumentError error = changed_input(path, true);
  std::error_code is_gone;
  InputFile& input =
      input_files.emplace_front(InputFile{path,
                                          {},
                                          fs::last_write_time(path, is_gone),
                                          file.bytes,
                                          file.owner,
                                          {line_to_say(error.name(), error.what()),
                                           json_text(failure_json(error, error.what())) + '\n'}});
  stat(path.c_str(), &input.status);
  return file;
}

void check_is_no_input(const std::string& output) {
  for (const InputFile& input : input_files) {
    if (struct stat now{}; input.is_at(output, now)) {
      throw InvalidArgumentError(fmt::format(
          "the output {} would overwrite the input {}; choose another file", output, input.path));
    }
  }
}

void check_inputs_are_unchanged() {
  for (const InputFile& input : input_files) {
    struct stat now{};
    if (input.mapping.expired() || !input.is_at(input.path, now)) continue;
    std::error_code is_gone;
    if (now.st_size != input.status.st_size ||
        fs::last_write_time(input.path, is_gone) != input.written)
      throw changed_input(input.path, now.st_size < input.status.st_size);
  }
}

const LastWords* last_words_for(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  for (const InputFile& input : input_files) {
    const std::byte* begin = input.bytes.data();
    if (!std::less()(byte, begin) && std::less()(byte, begin + input.bytes.size()))
      return &input.last_words;
  }
  return nullptr;
}

}  // namespace mmaemu::cli
