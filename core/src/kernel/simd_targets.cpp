// Compiles the micro-kernel once for each Highway target, and lists the results.
#include <cstring>

#include "kernel/micro_kernel.h"

// On x86, SSE4, AVX2 and AVX-512 are chosen at run time. Elsewhere the baseline is the one target.
#if defined(__x86_64__)
#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (~(HWY_SSE4 | HWY_AVX2 | HWY_AVX3 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd_targets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if (HWY_ARCH_X86_64 && HWY_TARGET <= HWY_SSE4) || HWY_ARCH_ARM_A64 || HWY_ARCH_WASM
#if HWY_ARCH_WASM
#include "kernel/truncate-inl.h"
#else
#include "kernel/multiply-inl.h"
#endif
#include "kernel/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {
namespace {

void add(float* sums, const float* terms, std::size_t count) {
  for (std::size_t i = 0; i < count; i += lanes) {
    hn::Store(hn::Add(hn::Load(f32, sums + i), hn::Load(f32, terms + i)), f32, sums + i);
  }
}

/// Undoes the order that PackedPanel describes.
void sort_columns(float* accumulators, int rows) {
  for (int row = 0; row < rows; ++row, accumulators += panel_width) {
    float quads[4][panel_width / 16][4];
    std::memcpy(quads, accumulators, sizeof quads);
    for (int column = 0; column < panel_width; column += 4) {
      std::memcpy(accumulators + column, quads[column / 4 % 4][column / 16], 4 * sizeof(float));
    }
  }
}

void finish(const float* accumulators, int rows, int columns, const EpilogueConstants& epilogue,
            unsigned char* out, std::ptrdiff_t stride) {
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    prefetch(out, (row + 8) * stride);  // Each row is another page of the output.
    prefetch(out, (row + 8) * stride + 64);
    apply_epilogue(accumulators + row * panel_width, columns, epilogue, out + row * stride);
  }
}

constexpr MicroKernel micro_kernel{
    group_rows,   panel_width, sizeof(PackedRow), sizeof(PackedPanel),
    pack_a,       pack_b,      multiply,          add,
    sort_columns, finish};

}  // namespace
}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace mmaemu::detail {

std::vector<SimdTarget> simd_targets() {
  std::vector<SimdTarget> targets;
#if HWY_ARCH_X86_64
  const auto offer = [&](std::string_view name, std::int64_t target, const MicroKernel& kernel) {
    targets.push_back({name, (hwy::SupportedTargets() & target) != 0 ? &kernel : nullptr});
  };
#if HWY_TARGETS & HWY_AVX3
  offer("cpu:avx512", HWY_AVX3, N_AVX3::micro_kernel);
#endif
#if HWY_TARGETS & HWY_AVX2
  offer("cpu:avx2", HWY_AVX2, N_AVX2::micro_kernel);
#endif
#if HWY_TARGETS & HWY_SSE4
  offer("cpu:sse4", HWY_SSE4, N_SSE4::micro_kernel);
#endif
#elif HWY_ARCH_ARM_A64
  targets.push_back({"cpu:neon", &HWY_STATIC_DISPATCH(micro_kernel)});
#elif HWY_ARCH_WASM
  targets.push_back({"cpu:simd128", &HWY_STATIC_DISPATCH(micro_kernel)});
#endif
  return targets;
}

}  // namespace mmaemu::detail
#endif
