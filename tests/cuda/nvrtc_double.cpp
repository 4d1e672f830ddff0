// NVRTC's double. What it makes is the architecture and the source, which the driver's double runs.
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "cuda/machine.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are NVRTC's
struct _nvrtcProgram {
  std::string source;
  std::string image;
  std::string log;
};

namespace {

constexpr std::array known_architectures{70, 75, 80, 86, 89, 90, 100, 120};

nvrtcResult give_size(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give_text(const std::string& text, char* out, const char* start = "") {
  std::memcpy(out, text.c_str(), text.size() + 1);
  return text.starts_with(start) ? NVRTC_SUCCESS : NVRTC_ERROR_INVALID_INPUT;
}

}  // namespace

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 12;
  *minor = doubles::has_fault("updated-nvrtc") ? 9 : 8;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "NVRTC_ERROR_COMPILATION"; }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = known_architectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* all) {
  std::ranges::copy(known_architectures, all);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int /*count*/, const char* const* /*texts*/,
                               const char* const* /*names*/) {
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const std::set<std::string> given(options, options + count);
  const std::string architecture = std::strchr(options[0], '=') + 1;
  doubles::log_call("compile " + architecture);
  if (doubles::has_fault("compile-error") || !given.contains("--fmad=false")) {
    program->log = "kernel.cu(1): error: the double does not like it\nand more";
    return NVRTC_ERROR_COMPILATION;
  }
  program->image = architecture + "\n" + program->source;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return give_size(program->log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return give_text(program->log, log);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return give_size(program->image, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return give_text(program->image, cubin, "sm_");
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return give_size(program->image, size);
}
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) {
  return give_text(program->image, ptx, "compute_");
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
