// Reading recordings.
#pragma once

#include <catch2/catch.hpp>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "mmaemu/matrix.h"

namespace testing {

inline std::optional<std::string> recordings_folder() {
  const char* folder = std::getenv("MMAEMU_RECORDINGS");  // NOLINT(concurrency-mt-unsafe)
  if (folder != nullptr && *folder != '\0') return folder;
  WARN("SKIPPED: MMAEMU_RECORDINGS does not name the folder of GPU recordings");
  return std::nullopt;
}

inline std::shared_ptr<std::string> read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  INFO(path);
  REQUIRE(file.is_open());
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::make_shared<std::string>(contents.str());
}

inline std::vector<nlohmann::json> read_json_lines(const std::string& path) {
  std::vector<nlohmann::json> items;
  std::istringstream lines(*read_file(path));
  for (std::string line; std::getline(lines, line);) items.push_back(nlohmann::json::parse(line));
  return items;
}

/// Reads the header once, where read_tensor() would for each of thousands of tensors.
class TensorArchive {
 public:
  using json = nlohmann::json;
  using Format = mmaemu::Format;

  explicit TensorArchive(const std::string& path) : file_(read_file(path)) {
    std::memcpy(&header_length_, file_->data(), sizeof header_length_);
    header_ = json::parse(file_->substr(8, header_length_));
  }

  [[nodiscard]] mmaemu::Matrix at(const json& name) const {
    static const std::map<std::string, Format> formats{{"F8_E4M3", Format::e4m3},
                                                       {"F8_E5M2", Format::e5m2},
                                                       {"F16", Format::fp16},
                                                       {"BF16", Format::bf16},
                                                       {"F32", Format::fp32}};
    const json& entry = header_.at(name.get<std::string>());
    const std::size_t offset = 8 + header_length_ + entry["data_offsets"][0].get<std::size_t>();
    return mmaemu::Matrix::row_major(file_->data() + offset, formats.at(entry["dtype"]),
                                     entry["shape"].size() > 1 ? entry["shape"][0] : json(1),
                                     entry["shape"].back());
  }

 private:
  std::shared_ptr<std::string> file_;
  std::uint64_t header_length_ = 0;
  json header_;
};

}  // namespace testing
