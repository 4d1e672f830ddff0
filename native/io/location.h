// Locations, and the files that they name.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "files/codecs.h"
#include "mmaemu/error.h"

namespace mmaemu::detail {

struct MappedFile {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

MappedFile map_file(const std::string& path);

/// Throws InvalidArgumentError: "cannot `action`", with errno's reason.
[[noreturn]] void throw_system_error(std::string_view action);

}  // namespace mmaemu::detail
