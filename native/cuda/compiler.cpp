#include "cuda/compiler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>

#include "cuda/driver.h"
#include "io/cache.h"
#include "io/embedded.h"
#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu::cuda {
namespace {

struct Nvrtc {
  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      throw BackendUnavailableError(fmt::format("NVRTC fails: {}", nvrtcGetErrorString(result)));
  }

  SharedLibrary library{"NVRTC", "MMAEMU_NVRTC_PATH", versioned_files("libnvrtc"), "cuda_nvrtc"};
  MMAEMU_IMPORT(nvrtcVersion);
  MMAEMU_IMPORT(nvrtcGetErrorString);
  MMAEMU_IMPORT(nvrtcGetNumSupportedArchs);
  MMAEMU_IMPORT(nvrtcGetSupportedArchs);
  MMAEMU_IMPORT(nvrtcCreateProgram);
  MMAEMU_IMPORT(nvrtcDestroyProgram);
  MMAEMU_IMPORT(nvrtcCompileProgram);
  MMAEMU_IMPORT(nvrtcGetProgramLogSize);
  MMAEMU_IMPORT(nvrtcGetProgramLog);
  MMAEMU_IMPORT(nvrtcGetCUBINSize);
  MMAEMU_IMPORT(nvrtcGetCUBIN);
  MMAEMU_IMPORT(nvrtcGetPTXSize);
  MMAEMU_IMPORT(nvrtcGetPTX);
};

/// The newest architecture of NVRTC's that the GPU can run.
int nearest_architecture(int capability) {
  const Nvrtc& nvrtc = loaded<Nvrtc>();
  int count = 0;
  nvrtc.check(nvrtc.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  nvrtc.check(nvrtc.nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int architecture) { return architecture > capability; });
  if (!known.empty()) return std::ranges::max(known);
  throw BackendUnavailableError(
      fmt::format("NVRTC {} cannot compile for sm_{}", nvrtc_version(), capability));
}

std::vector<std::string> compile_options(int capability) {
  const int architecture = nearest_architecture(capability);
  // Contraction and flushing would change bits. 1097 is the attributes that only hosts know.
  return {fmt::format("--gpu-architecture={}_{}", architecture == capability ? "sm" : "compute",
                      architecture),
          "--std=c++20",
          "--fmad=false",
          "--ftz=false",
          "--device-as-default-execution-space",
          "--diag-suppress=1097"};
}

std::string run_nvrtc(const std::string& source, int capability) {
  const Nvrtc& nvrtc = loaded<Nvrtc>();
  // As pip installs it, NVRTC 13 does not look beside itself.
  nvrtc.library.load_neighbour("libnvrtc-builtins.so." + nvrtc_version());
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [file, text] : detail::kernel_headers()) {
    names.push_back(file);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                       static_cast<int>(names.size()), texts.data(), names.data()));
  const std::shared_ptr<nvrtcProgram> destroyer(&program, nvrtc.nvrtcDestroyProgram);
  const auto fetch = [&](auto size_of, auto get) {
    std::size_t size = 0;
    nvrtc.check(size_of(program, &size));
    std::string bytes(size, '\0');
    nvrtc.check(get(program, bytes.data()));
    return bytes;
  };

  const std::vector<std::string> options = compile_options(capability);
  std::vector<const char*> words(options.size());
  std::ranges::transform(options, words.begin(), &std::string::c_str);
  const nvrtcResult result =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  if (result != NVRTC_SUCCESS) {
    const std::string log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog);
    throw BackendUnavailableError(
        fmt::format("NVRTC {} cannot compile the kernel ({}): {}", nvrtc_version(),
                    nvrtc.nvrtcGetErrorString(result),
                    detail::printable(log.substr(0, log.find_first_of({'\n', '\0'})))));
  }
  return nearest_architecture(capability) == capability
             ? fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
             : fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX);
}

}  // namespace

std::string nvrtc_version() {
  const Nvrtc& nvrtc = loaded<Nvrtc>();
  int major = 0;
  int minor = 0;
  nvrtc.check(nvrtc.nvrtcVersion(&major, &minor));
  if (major >= 12) return fmt::format("{}.{}", major, minor);
  throw BackendUnavailableError(
      fmt::format("NVRTC is {}.{}, and 12.0 or later is needed", major, minor));
}

std::string compile_key(const std::string& source, int capability) {
  std::string key = "NVRTC " + nvrtc_version();
  key += fmt::format(" {}\n{}", fmt::join(compile_options(capability), " "), source);
  for (const auto& [file, text] : detail::kernel_headers())
    key += fmt::format("{}\n{}", file, text);
  return key;
}

std::string compile(const std::string& source, int capability) {
  const std::string key = compile_key(source, capability);
  if (auto cached = detail::read_cache("kernel", key)) return std::move(*cached);
  std::string code = run_nvrtc(source, capability);
  detail::write_cache("kernel", key, code);
  return code;
}

}  // namespace mmaemu::cuda
