// Files of the source tree that the build puts into the library.
#pragma once

#include <span>

namespace mmaemu::detail {

struct EmbeddedFile {
  const char* name;
  const char* text;
};

/// Under the names by which they include each other.
std::span<const EmbeddedFile> kernel_headers();

/// tables/models.json
const char* known_models_json();

}  // namespace mmaemu::detail
