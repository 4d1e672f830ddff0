// Lets a front end stop a long conversion, which has no progress callback of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

namespace mmaemu::detail {

/// While one lives, long loops on its thread call `check` now and then. It stops them by throwing.
class InterruptionScope {
 public:
  explicit InterruptionScope(const std::function<void()>& check)
      : outer_(std::exchange(current(), &check)) {}
  ~InterruptionScope() { current() = outer_; }
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;

  static void check() {
    if (current() != nullptr) (*current())();
  }

 private:
  static const std::function<void()>*& current() {
    thread_local const std::function<void()>* innermost = nullptr;
    return innermost;
  }

  const std::function<void()>* outer_;
};

/// For each turn of a loop over elements.
inline void allow_interruption(std::int64_t index) {
  if (index % (1 << 14) == 0) InterruptionScope::check();
}

}  // namespace mmaemu::detail
