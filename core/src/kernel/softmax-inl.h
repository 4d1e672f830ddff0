// What attention does with each score, on vectors.
#if defined(MMAEMU_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_SOFTMAX_INL_H
#undef MMAEMU_SOFTMAX_INL_H
#else
#define MMAEMU_SOFTMAX_INL_H
#endif

#include "kernel/special-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE::softmax {

inline float largest(const float* scores, std::size_t count) {
  Floats most = hn::LoadU(f32, scores);
  for (std::size_t i = lanes; i < count; i += lanes)
    most = hn::Max(most, hn::LoadU(f32, scores + i));
  return hn::GetLane(hn::MaxOfLanes(f32, most));
}

inline void weigh(const float* scores, std::size_t count, const Weighing& weighing, float* weights,
                  unsigned char* codes) {
  const Floats scale = sfu::floats(weighing.scale);
  const Floats offset = sfu::floats(-weighing.bias);
  for (std::size_t i = 0; i < count; i += lanes) {
    const Floats score = hn::LoadU(f32, scores + i);
    hn::StoreU(weighing.has_fast_math
                   ? sfu::fma(hn::IfThenZeroElse(sfu::is_flushed(score), score), scale, offset)
                   : hn::Add(hn::Mul(score, scale), offset),
               f32, weights + i);
  }
  sfu::apply(weighing.has_fast_math ? Special::ex2 : Special::exp2f, weights, weights, count);
  store_outputs(weights, static_cast<int>(count), weighing.cast, codes);
}

}  // namespace mmaemu::detail::HWY_NAMESPACE::softmax
HWY_AFTER_NAMESPACE();
#endif
