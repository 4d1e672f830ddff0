// Scoped floating-point modes. A host program may have changed its thread's rounding or flushing,
// so every entry point that computes with floats sets its own.
#pragma once

#include <cfenv>

namespace mmaemu::detail {

/// Round to nearest even, keep subnormals, trap nothing.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t saved_{};
};

#ifdef __wasm__
inline constexpr bool has_rounding_modes = false;
class RoundTowardZero {};
#else
inline constexpr bool has_rounding_modes = true;

/// For use inside DefaultFloatMode. Compilers move arithmetic across a mode change, so the work
/// in this scope must be a call that cannot be inlined.
class RoundTowardZero {
 public:
  RoundTowardZero() { std::fesetround(FE_TOWARDZERO); }
  ~RoundTowardZero() { std::fesetround(FE_TONEAREST); }
  RoundTowardZero(const RoundTowardZero&) = delete;
  RoundTowardZero& operator=(const RoundTowardZero&) = delete;
};
#endif

}  // namespace mmaemu::detail
