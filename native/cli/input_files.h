// The files that a command has read. No output replaces one, and none may change under it.
#pragma once

#include <string>

#include "io/location.h"

namespace mmaemu::cli {

/// map_file(), which also remembers the file. Call it only while no other thread runs.
detail::FileBytes open_input(const std::string& path);

/// These throw InvalidArgumentError.
void check_is_no_input(const std::string& output);
void check_inputs_are_unchanged();

/// What to say of a file that was cut short, so that reading its mapping raised SIGBUS.
struct LastWords {
  std::string line;  ///< for stderr
  std::string json;  ///< for stdout
};

/// Null if the address is in no input. A signal handler can call it.
const LastWords* last_words_for(const void* address);

}  // namespace mmaemu::cli
