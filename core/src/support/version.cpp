#include "mmaemu/version.h"

namespace mmaemu {

std::string_view version() { return MMAEMU_VERSION; }

}  // namespace mmaemu
