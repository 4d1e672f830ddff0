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

/// Runs `work`, and puts the location before the cause of any error.
template <class Work>
auto naming(const std::string& location, Work work) {
  try {
    return work();
  } catch (const UnknownNameError& error) {
    throw UnknownNameError(location + ": " + error.cause(), error.remedies());
  } catch (const InvalidArgumentError& error) {
    throw InvalidArgumentError(location + ": " + error.cause(), error.remedies());
  }
}

}  // namespace mmaemu::detail
