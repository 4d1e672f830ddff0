// A safetensors file, whose header is parsed once.
#pragma once

#include <map>

#include "mmaemu/files.h"

namespace mmaemu::detail {

struct FileBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// All of it throws InvalidArgumentError, without the file's name.
class SafetensorsFile {
 public:
  struct Entry {
    std::string dtype;
    std::vector<std::int64_t> shape;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  explicit SafetensorsFile(FileBytes file);

  [[nodiscard]] std::vector<std::string> names() const;
  /// An empty name stands for the only tensor. FP4 is unpacked.
  [[nodiscard]] Tensor read(std::string_view name) const;
  /// Empty if the header has no such text.
  [[nodiscard]] std::string metadata(const std::string& key) const;

 private:
  std::map<std::string, Entry, std::less<>> entries_;
  std::map<std::string, std::string> metadata_;
  FileBytes data_;
};

/// Where the header's metadata records a tensor's recipe.
inline std::string recipe_key(const std::string& tensor) { return tensor + ".recipe"; }

/// Throws the error for a name that is empty, or not among `names`. It lists the nearest, each
/// followed by what `describe` gives.
[[noreturn]] void refuse_tensor_name(
    std::string_view name, std::vector<std::string> names,
    const std::function<std::string(const std::string&)>& describe);

}  // namespace mmaemu::detail
