// A table's file: one checksummed zstd frame around a signature, a version and the contents.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mmaemu::detail {

struct TableParts {
  std::string_view description;  ///< JSON
  std::string_view rows;
  std::uint32_t version;
};

/// Both throw InvalidArgumentError. The parts point into `contents`.
TableParts split_contents(std::string_view contents);
std::string join_contents(const TableParts& parts);

struct Unpacked {
  std::string_view contents;
  std::shared_ptr<std::byte> owner;
};

/// Both throw InvalidArgumentError.
Unpacked unpack_frame(std::span<const std::byte> file);
std::vector<std::byte> pack_frame(std::string_view contents);

}  // namespace mmaemu::detail
