// NVIDIA's libraries, loaded at run time.
#pragma once

#include <exception>
#include <string>
#include <variant>
#include <vector>

#include "mmaemu/cuda.h"

namespace mmaemu::cuda {

/// It stays loaded for the life of the process.
class SharedLibrary {
 public:
  /// The file that `variable` names; else one of `files` that the process has loaded already; else
  /// the first of them that pip has installed, in `package` for CUDA 12; else the first on the
  /// system. With no package it is part of the driver, and throws NoGpuError if none is found.
  /// Any other failure is a BackendUnavailableError.
  SharedLibrary(std::string title, const char* variable, const std::vector<std::string>& files,
                const char* package = nullptr);

  /// Throws BackendUnavailableError if it is missing.
  [[nodiscard]] void* symbol(const char* name) const;

  /// Loads a file from this library's folder, if it is there.
  void load_neighbour(const std::string& file) const;

 private:
  std::string title_;
  void* handle_ = nullptr;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MMAEMU_QUOTED(name) #name
/// A member that is the function of that name in the class's `library`. CUDA's headers turn some
/// names into versioned ones, and this follows them.
#define MMAEMU_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.symbol(MMAEMU_QUOTED(name)))
// NOLINTEND(bugprone-macro-parentheses)

/// The one instance. If it could not be made, every call throws that error again.
template <class Library>
const Library& loaded() {
  static const auto outcome = []() -> std::variant<Library, std::exception_ptr> {
    try {
      return Library();
    } catch (const Error&) {
      return std::current_exception();
    }
  }();
  if (const auto* error = std::get_if<std::exception_ptr>(&outcome)) std::rethrow_exception(*error);
  return std::get<Library>(outcome);
}

}  // namespace mmaemu::cuda
