#include "files/shards.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "files/codecs.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

constexpr std::int64_t most_shards = 99'999;

bool has_ending(const std::string& file, std::string_view ending) {
  return lowercase(file).ends_with(ending);
}

bool is_index(const std::string& file) {
  return has_ending(file, std::string(shard_ending).append(index_ending));
}

}  // namespace

Tensor subscripted(const Tensor& stack, std::int64_t index) {
  if (stack.shape.empty() || index < 0 || index >= stack.shape[0]) {
    throw InvalidArgumentError(fmt::format("{} is {}, so it has no part [{}]", quote(stack.label),
                                           shape_text(stack.shape), index));
  }
  Tensor part = stack;
  part.shape.erase(part.shape.begin());
  part.data =
      static_cast<const std::byte*>(stack.data) + index * part.size() * element_bytes(part.type);
  return part;
}

/// The caller names the entry in its errors.
template <class Work>
auto Shards::in_file(const std::string& file, Work work) const {
  return file == entry_ ? work() : naming(printable(file), work);
}

Shards::Shards(Folder folder, std::string entry)
    : folder_(std::move(folder)), entry_(std::move(entry)) {
  if (has_ending(entry_, shard_ending)) {
    add_shard(entry_);
    return;
  }
  list_files();
  if (!entry_.empty()) {
    add_index(entry_);
    return;
  }
  for (const std::string& file : files_) {
    if (is_index(file)) add_index(file);
  }
  if (!homes_.empty()) return;
  for (const std::string& file : files_) {
    if (has_ending(file, shard_ending)) add_numbered_shards(file);
  }
  if (opened_.empty()) throw InvalidArgumentError("this is a folder, with no .safetensors file");
}

void Shards::include_other_shards() {
  if (!has_ending(entry_, shard_ending)) return;
  list_files();
  for (const std::string& file : files_) {
    if (is_index(file) && add_index(file, entry_)) return;
  }
  add_numbered_shards(entry_);
}

void Shards::list_files() {
  for (const std::string& file : folder_.list()) files_.insert(file);
}

const SafetensorsFile& Shards::shard(const std::string& file) {
  if (const auto found = opened_.find(file); found != opened_.end()) return found->second;
  SafetensorsFile opened = in_file(file, [&] { return SafetensorsFile(folder_.open(file)); });
  return opened_.emplace(file, std::move(opened)).first->second;
}

void Shards::add_shard(const std::string& file) {
  if (opened_.contains(file)) return;
  for (const std::string& name : shard(file).names()) {
    std::vector<std::string>& homes = homes_[name];
    if (homes.empty() || !has_index_) homes.push_back(file);
  }
}

/// With those beside it, if its name is like model-00002-of-00004.safetensors.
void Shards::add_numbered_shards(const std::string& file) {
  if (file != entry_ && opened_.contains(file)) return;
  add_shard(file);
  const std::size_t of = file.rfind("-of-");
  if (of == std::string::npos || of == 0) return;
  const std::size_t start = file.find_last_not_of("0123456789", of - 1) + 1;
  const auto count = parse_integer(file.substr(of + 4, file.find('.', of) - of - 4));
  const auto numbered = [&](std::int64_t number) {
    const std::string digits = std::to_string(number);
    const std::size_t zeros = of - start - std::min(of - start, digits.size());
    return file.substr(0, start) + std::string(zeros, '0') + digits + file.substr(of);
  };
  if (start == of || !count || *count > most_shards) return;
  // Some writers count from 0.
  for (std::int64_t number = 0; number <= *count; ++number) {
    if (files_.contains(numbered(number))) {
      add_shard(numbered(number));
    } else if (number > 0 && (number < count || !opened_.contains(numbered(0)))) {
      if (missing_shard_.empty()) missing_shard_ = numbered(number);
    }
  }
}

bool Shards::add_index(const std::string& index, const std::string& file) {
  return in_file(index, [&] {
    const FileBytes bytes = folder_.open(index);
    const std::string_view text = as_text(bytes.bytes);
    if (!file.empty() && text.find('"' + file + '"') == std::string_view::npos) return false;
    refuse_impostors(bytes.bytes);
    if (text.size() >= max_header_bytes) throw InvalidArgumentError("an index is below 100 MB");
    const auto document = nlohmann::json::parse(text, nullptr, false);
    const auto map = document.find("weight_map");
    if (map == document.end() || !map->is_object())
      throw InvalidArgumentError("this is no index of a model: it has no valid weight_map");
    for (const auto& item : map->items()) {
      if (!item.value().is_string())
        throw InvalidArgumentError("the weight_map gives no file for " + quote(item.key()));
      // The shard that was named keeps its own tensors.
      std::vector<std::string>& homes = homes_[item.key()];
      const auto home = item.value().get<std::string>();
      if (homes.empty() || (file.empty() && homes[0] != home)) homes.push_back(home);
    }
    return has_index_ = true;
  });
}

std::vector<std::string> Shards::names_from(std::string_view prefix) const {
  std::vector<std::string> names;
  for (auto at = homes_.lower_bound(prefix); at != homes_.end() && at->first.starts_with(prefix);
       ++at) {
    names.push_back(at->first);
  }
  return names;
}

TensorName Shards::find(const std::string& name) {
  if (name.empty() && homes_.size() == 1) return {homes_.begin()->first};
  if (has(name)) return {name};
  if (const std::size_t open = name.rfind('['); open != std::string::npos && name.ends_with(']')) {
    const auto index = parse_integer(name.substr(open + 1, name.size() - open - 2));
    if (index && has(name.substr(0, open))) return {name.substr(0, open), index};
  }
  // One file's own refusal has the shapes too.
  if (has_ending(entry_, shard_ending)) static_cast<void>(shard(entry_).read(name));
  refuse_tensor_name(name, names_from(""), [](const std::string&) { return ""; });
}

const SafetensorsFile& Shards::home_of(const std::string& name) {
  const std::vector<std::string>& homes = homes_.at(name);
  // An index cannot send the reader outside its folder.
  if (homes[0] != entry_ && !files_.contains(homes[0])) {
    throw InvalidArgumentError(fmt::format("{} is in the shard {}, which is not in the folder",
                                           quote(name), quote(homes[0])));
  }
  if (homes.size() > 1 && homes[0] != entry_) {
    throw InvalidArgumentError(fmt::format("both {} and {} have {}; name one of those files",
                                           quote(homes[0]), quote(homes[1]), quote(name)));
  }
  const std::string file = homes[0];
  // It may have tensors that the index leaves out.
  add_shard(file);
  return shard(file);
}

Tensor Shards::read(const TensorName& tensor) {
  const SafetensorsFile& home = home_of(tensor.name);
  Tensor whole = in_file(homes_.at(tensor.name)[0], [&] { return home.read(tensor.name); });
  whole.label = printable(tensor.name);
  return tensor.subscript ? subscripted(whole, *tensor.subscript) : whole;
}

std::string Shards::metadata(const std::string& name, const std::string& key) {
  return home_of(name).metadata(key);
}

}  // namespace mmaemu::detail
