// libFuzzer's entry. MMAEMU_FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const target = std::getenv("MMAEMU_FUZZ_TARGET");  // NOLINT(concurrency-*)
  testing::fuzz(target != nullptr ? target : "", std::as_bytes(std::span(data, size)));
  return 0;
}
