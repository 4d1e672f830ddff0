#pragma once

#include <sys/resource.h>

#include <chrono>

namespace mmaemu::bench {

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return static_cast<double>(usage.ru_maxrss) / 0x1p20;
#else
  return static_cast<double>(usage.ru_maxrss) / 0x1p10;
#endif
}

}  // namespace mmaemu::bench
