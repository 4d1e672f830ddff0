#include "cublaslt/workspaces.h"

#include <fmt/format.h>

#include "io/machine.h"
#include "mmaemu/error.h"
#include "plan/torch_rules.h"
#include "support/strings.h"

namespace mmaemu::cuda {
namespace {

/// The variable has KiB, or as CUBLAS_WORKSPACE_CONFIG, pairs of :KIB:COUNT.
std::int64_t stated_bytes(const char* variable, bool has_pairs, std::int64_t usual) {
  const std::string text = detail::variable(variable);
  if (text.empty()) return usual;
  if (const auto bytes = detail::parse_workspace_config(has_pairs ? text : ":" + text + ":1"))
    return *bytes;
  throw InvalidArgumentError(fmt::format("{} must be {} of up to 2^40 bytes, not {}", variable,
                                         has_pairs ? "pairs of :KIB:COUNT" : "a size in KiB",
                                         detail::quote(text)));
}

}  // namespace

Workspaces torch_workspaces(int device, int capability) {
  if (const auto& ask = host_program().workspaces) {
    if (const auto told = ask(device)) return *told;
  }
  const int major = capability / 10;
  const bool has_large = major == 9 || major == 10 || major == 12;
  return {stated_bytes("CUBLASLT_WORKSPACE_SIZE", false, 1 << 20),
          stated_bytes("CUBLAS_WORKSPACE_CONFIG", true, has_large ? 32 << 20 : 8'519'680)};
}

}  // namespace mmaemu::cuda
