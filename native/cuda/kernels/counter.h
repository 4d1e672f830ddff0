// The probe's kernel: every thread adds to one counter, which may be on another GPU.
#pragma once

#include "cuda/kernels/device.h"

namespace mmaemu::kernels {

struct Counting {
  unsigned* counter;
  int adds;  ///< by each thread
};

inline void count(const Counting& counting) {
  // Each add waits for the last one's answer, so none can be merged or overlapped with another.
  unsigned seen = 0;
  for (int add = 0; add < counting.adds; ++add)
    seen = add_system_wide(counting.counter, seen == ~0U ? 0 : 1);
}

}  // namespace mmaemu::kernels
