// What a Python that has loaded the library knows of the machine. It is set before any call.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace mmaemu::cuda {

/// In bytes.
struct Workspaces {
  std::int64_t cublaslt;
  std::int64_t cublas;
};

struct HostProgram {
  std::vector<std::string> nvidia_folders;  ///< where pip has put NVIDIA's packages
  /// torch's, on that GPU, if it tells.
  std::function<std::optional<Workspaces>(int device)> workspaces = [](int) {
    return std::nullopt;
  };
  /// Empty if there is no torch.
  std::function<std::string()> torch_version = [] { return ""; };
};

inline HostProgram& host_program() {
  static HostProgram program;
  return program;
}

}  // namespace mmaemu::cuda
