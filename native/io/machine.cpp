#include "io/machine.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "mmaemu/error.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

double memory_bytes() {
  const double physical =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  double limit = 0;  // The file reads "max" if there is none.
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(limit, physical) : physical;
}

int count_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

double cpu_quota() {
  double quota = 0;
  double period = 0;
  return std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period ? std::ceil(quota / period)
                                                                    : HUGE_VAL;
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets one
  return value != nullptr ? value : "";
}

bool is_switched_on(const char* name) {
  const std::string text = variable(name);
  if (text.empty() || text == "0" || text == "1") return text == "1";
  throw InvalidArgumentError(fmt::format("{} must be 0 or 1, not {}", name, quote(text)));
}

int usable_cores() {
  static const double quota = cpu_quota();
  return std::max(1, static_cast<int>(std::min<double>(count_cores(), quota)));
}

void check_fits_in_memory(std::string_view what, double bytes) {
  static const double available = memory_bytes();
  if (bytes <= available) return;
  throw InvalidArgumentError(fmt::format(
      "{} would take {:.1f} GiB, which does not fit in this machine's {:.1f} GiB of memory", what,
      bytes / 0x1p30, available / 0x1p30));
}

}  // namespace mmaemu::detail
