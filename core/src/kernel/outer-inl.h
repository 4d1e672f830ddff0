// The inner loop of a portable product.
#if defined(MMAEMU_OUTER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_OUTER_INL_H
#undef MMAEMU_OUTER_INL_H
#else
#define MMAEMU_OUTER_INL_H
#endif

#include "kernel/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

inline void add_outer(const double* a, const double* b, std::int64_t depth, double* sums,
                      std::int64_t stride) {
  const hn::ScalableTag<double> f64;
  constexpr std::ptrdiff_t step = lanes / 2;
  constexpr int vectors = 3;
  for (std::ptrdiff_t first = 0; first < outer_columns; first += vectors * step) {
    const auto place = [&](int i) {
      return sums + i / vectors * stride + first + i % vectors * step;
    };
    hn::Vec<decltype(f64)> own[outer_rows * vectors];
#pragma GCC unroll 12
    for (int i = 0; i < outer_rows * vectors; ++i) own[i] = hn::LoadU(f64, place(i));
    for (std::int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 12
      for (int i = 0; i < outer_rows * vectors; ++i) {
        own[i] =
            hn::MulAdd(hn::Set(f64, a[k * outer_rows + i / vectors]),
                       hn::LoadU(f64, b + k * outer_columns + first + i % vectors * step), own[i]);
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < outer_rows * vectors; ++i) hn::StoreU(own[i], f64, place(i));
  }
}

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
