// The tensors of a model, which may be spread over the safetensors files of a folder.
#pragma once

#include <set>

#include "files/safetensors.h"

namespace mmaemu::detail {

/// Files that lie together. A front end supplies them.
struct Folder {
  std::function<std::vector<std::string>()> list;
  std::function<FileBytes(const std::string& name)> open;
};

/// "w[3]" is the fourth matrix of the stack "w".
struct TensorName {
  std::string name;
  std::optional<std::int64_t> subscript;
};

/// The part of a row-major tensor that has this index on its first axis.
Tensor subscripted(const Tensor& stack, std::int64_t index);

/// Opens a shard only when one of its tensors is read. All of it throws InvalidArgumentError.
class Shards {
 public:
  /// `entry` names a safetensors file or an index in the folder. Empty stands for the folder
  /// itself.
  Shards(Folder folder, std::string entry);

  /// If the entry is one shard, adds those that an index, or their numbered names, join to it.
  void include_other_shards();
  /// One that the numbered names call for, but that is not there. Empty if there is none.
  [[nodiscard]] const std::string& missing_shard() const { return missing_shard_; }

  [[nodiscard]] std::vector<std::string> names_from(std::string_view prefix) const;
  [[nodiscard]] bool has(const std::string& name) const { return homes_.contains(name); }
  /// An empty name stands for the only tensor.
  [[nodiscard]] TensorName find(const std::string& name);
  [[nodiscard]] Tensor read(const TensorName& tensor);
  /// From the header of the shard that holds `name`. Empty if it has none.
  [[nodiscard]] std::string metadata(const std::string& name, const std::string& key);

 private:
  template <class Work>
  auto in_file(const std::string& file, Work work) const;
  const SafetensorsFile& shard(const std::string& file);
  const SafetensorsFile& home_of(const std::string& name);
  void list_files();
  void add_shard(const std::string& file);
  void add_numbered_shards(const std::string& file);
  /// Returns false, and adds nothing, if `file` is given and the index does not have it.
  bool add_index(const std::string& index, const std::string& file = {});

  Folder folder_;
  std::string entry_;
  std::set<std::string> files_;
  std::map<std::string, SafetensorsFile> opened_;
  /// For each tensor, the files that have it.
  std::map<std::string, std::vector<std::string>, std::less<>> homes_;
  std::string missing_shard_;
  bool has_index_ = false;  ///< it then decides between shards that have one name
};

}  // namespace mmaemu::detail
