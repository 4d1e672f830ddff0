// The vector types of one Highway target, and the packed form of FP8 operands. Each element gives
//   - a float, as CodeTable decodes it; A's are nudged away from zero (see multiply-inl.h);
//   - an exponent byte, 0 for zero, biased so that A's plus B's is an fp32 exponent field;
//   - a sign bit, four k to a nibble.
// The kernel of truncate-inl.h has no use for the nudge or the sign bits.
#if defined(MMAEMU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_VECTORS_INL_H
#undef MMAEMU_VECTORS_INL_H
#else
#define MMAEMU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "kernel/micro_kernel.h"
#include "numerics/float_mode.h"
#include "support/memory.h"

#define MMAEMU_INLINE_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<std::uint8_t> u8;
constexpr hn::ScalableTag<std::uint16_t> u16;
constexpr hn::ScalableTag<std::int16_t> i16;
constexpr hn::ScalableTag<std::int32_t> i32;
constexpr hn::ScalableTag<float> f32;
using Bytes = hn::Vec<decltype(u8)>;
using Words = hn::Vec<decltype(u16)>;
using Ints = hn::Vec<decltype(i32)>;
using Floats = hn::Vec<decltype(f32)>;

constexpr int panel_width = static_cast<int>(hn::MaxLanes(u8));
constexpr int lanes = panel_width / 4;

struct alignas(64) PackedRow {
  float values[slab_depth];
  std::int32_t exponents[slab_depth];  ///< the byte four times: broadcasting 32 bits is only a load
  std::uint8_t signs[slab_depth / 4];  ///< each nibble times 16
};

/// Bytes are in the order of their columns. Floats are in the order that widening by interleaving
/// leaves them in: vector v holds columns 4v to 4v + 3 of each 16.
struct alignas(64) PackedPanel {
  float values[slab_depth][panel_width];
  std::uint8_t exponents[slab_depth][panel_width];
  std::uint8_t signs[slab_depth / 4][panel_width];
};

/// Where a column stands among those floats.
constexpr int place_of(int column) { return column / 4 % 4 * lanes + column / 16 * 4 + column % 4; }

/// The same pointer, of which the optimiser knows nothing.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Makes the compiler have `vector` in a register, here. Without it, GCC reorders chains and
/// repeats loads until the 16 registers of AVX2 spill.
template <class Vector>
HWY_INLINE void keep_in_order([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#endif
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
