#include "cuda/shared_library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <filesystem>

#include "cuda/host_program.h"
#include "io/machine.h"
#include "support/strings.h"

namespace mmaemu::cuda {

namespace {

std::string loading_error() {
  const char* text = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own
  return detail::printable(text != nullptr ? text : "");
}

/// In the folders called `nvidia`, where CUDA 12 has a folder for each package and 13 one for all.
std::vector<std::string> installed_by_pip(const std::vector<std::string>& files,
                                          const char* package) {
  std::vector<std::string> folders = host_program().nvidia_folders;
  const std::string listed = detail::variable("MMAEMU_NVIDIA_PATH");
  for (const std::string_view folder : detail::split(listed, ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  std::vector<std::string> paths;
  for (const std::string& file : files) {
    for (const std::string& folder : folders)
      paths.push_back(
          fmt::format("{}/{}/lib/{}", folder, file.ends_with(".12") ? package : "cu13", file));
  }
  return paths;
}

void* open_first(const std::vector<std::string>& files, int flags = 0) {
  for (const std::string& file : files) {
    if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | flags)) return handle;
  }
  return nullptr;
}

}  // namespace

SharedLibrary::SharedLibrary(std::string title, const char* variable,
                             const std::vector<std::string>& files, const char* package)
    : title_(std::move(title)) {
  if (detail::is_switched_on("MMAEMU_DISABLE_CUDA")) throw NoGpuError("MMAEMU_DISABLE_CUDA is 1");
  if (const std::string path = detail::variable(variable); !path.empty()) {
    handle_ = open_first({path});
    if (handle_ != nullptr) return;
    throw BackendUnavailableError(fmt::format("{}: cannot load {}", variable, loading_error()));
  }
  handle_ = open_first(files, RTLD_NOLOAD);
  if (handle_ == nullptr && package != nullptr)
    handle_ = open_first(installed_by_pip(files, package));
  if (handle_ == nullptr) handle_ = open_first(files);
  if (handle_ != nullptr) return;
  const std::string cause = fmt::format("{} cannot be loaded: {}", title_, loading_error());
  if (package == nullptr) throw NoGpuError(cause);
  throw BackendUnavailableError(
      fmt::format("{}. pip install \"libmmaemu[cu{}]\" brings it, or {} can name its file", cause,
                  files[0].substr(files[0].rfind('.') + 1), variable));
}

void SharedLibrary::load_neighbour(const std::string& file) const {
  const link_map* own = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&own)) != 0) return;
  open_first({std::filesystem::path(own->l_name).replace_filename(file)});
}

void* SharedLibrary::symbol(const char* name) const {
  if (void* found = dlsym(handle_, name)) return found;
  throw BackendUnavailableError(
      fmt::format("{} is too old, or another library: it lacks {}", title_, name));
}

}  // namespace mmaemu::cuda
