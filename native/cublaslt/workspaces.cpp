#include "cublaslt/workspaces.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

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

/// The 12 of 2.12. With no torch, it is later than any.
std::int64_t torch_release() {
  const std::string stated = detail::variable("MMAEMU_TORCH_VERSION");
  const std::string version = stated.empty() ? host_program().torch_version() : stated;
  if (version.empty()) return INT_MAX;
  const auto numbers = detail::split(version, '.');
  const auto major = detail::parse_integer(numbers[0]);
  const auto minor = numbers.size() > 1 ? detail::parse_integer(numbers[1]) : std::nullopt;
  if (!major || !minor) {
    throw InvalidArgumentError(
        fmt::format("MMAEMU_TORCH_VERSION must be like 2.12.0, not {}", detail::quote(version)));
  }
  return *major > 2 ? INT_MAX : *minor;
}

}  // namespace

Workspaces torch_workspaces(int device, int capability) {
  if (const auto told = host_program().workspaces(device)) return *told;
  const std::int64_t release = torch_release();
  const int major = capability / 10;
  const bool has_large = major == 9 || (release >= 12 && (major == 10 || major == 12));
  const std::int64_t cublas =
      stated_bytes("CUBLAS_WORKSPACE_CONFIG", true, has_large ? 32 << 20 : 8'519'680);
  // cuBLASLt's is then a part of that.
  const std::string unifies = detail::variable("TORCH_CUBLASLT_UNIFIED_WORKSPACE");
  const bool is_unified = unifies == "1" || (unifies != "0" && release >= 11);
  const std::int64_t cublaslt = stated_bytes("CUBLASLT_WORKSPACE_SIZE", false,
                                             is_unified && release == 12 ? cublas : 1 << 20);
  return {is_unified ? std::min(cublaslt, cublas) : cublaslt, cublas};
}

}  // namespace mmaemu::cuda
