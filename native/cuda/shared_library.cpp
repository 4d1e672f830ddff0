#include "cuda/shared_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <filesystem>

#include "io/machine.h"
#include "support/strings.h"

namespace mmaemu::cuda {

namespace {

std::string loading_error() {
  const char* text = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own
  return detail::printable(text != nullptr ? text : "");
}

}  // namespace

SharedLibrary::SharedLibrary(std::string title, const char* variable,
                             const std::vector<std::string>& files, bool is_driver)
    : title_(std::move(title)) {
  if (detail::is_switched_on("MMAEMU_DISABLE_CUDA")) throw NoGpuError("MMAEMU_DISABLE_CUDA is 1");
  if (const std::string path = detail::variable(variable); !path.empty()) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    throw BackendUnavailableError(fmt::format("{}: cannot load {}", variable, loading_error()));
  }
  for (const int where : {RTLD_NOLOAD, 0}) {
    for (const std::string& file : files) {
      handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | where);
      if (handle_ != nullptr) return;
    }
  }
  const std::string cause = fmt::format("{} cannot be loaded: {}", title_, loading_error());
  if (is_driver) throw NoGpuError(cause);
  throw BackendUnavailableError(fmt::format("{}. {} can name its file", cause, variable));
}

void SharedLibrary::load_neighbour(const std::string& file) const {
  const link_map* own = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&own)) != 0) return;
  dlopen(std::filesystem::path(own->l_name).replace_filename(file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* SharedLibrary::symbol(const char* name) const {
  if (void* found = dlsym(handle_, name)) return found;
  throw BackendUnavailableError(
      fmt::format("{} is too old, or another library: it lacks {}", title_, name));
}

}  // namespace mmaemu::cuda
