// Locations, and the files that they name.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "files/codecs.h"
#include "mmaemu/error.h"
#include "request/checkpoint.h"

namespace mmaemu::detail {

FileBytes map_file(const std::string& path);

/// How a caller has its inputs read.
struct Reading {
  TextOptions text;
  std::function<FileBytes(const std::string& path)> open = map_file;
};

TensorFile load_tensor(const std::string& location, const Reading& reading);

/// With what a checkpoint has beside the tensor.
StoredTensor load_stored(const std::string& location, const StoredOptions& options,
                         const Reading& reading = {});

/// Throws InvalidArgumentError: "cannot `action`", with errno's reason.
[[noreturn]] void throw_system_error(std::string_view action);

}  // namespace mmaemu::detail
