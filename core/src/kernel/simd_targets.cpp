// Compiles the micro-kernels once for each Highway target, and lists the results.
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
#include "kernel/single_multiply-inl.h"
#endif
#include "kernel/amd_multiply-inl.h"
#include "kernel/outer-inl.h"
#include "kernel/pack-inl.h"
#include "kernel/softmax-inl.h"
#include "kernel/wide_multiply-inl.h"
#include "kernel/wide_pack-inl.h"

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
    float unsorted[panel_width];
    std::memcpy(unsorted, accumulators, sizeof unsorted);
    for (int column = 0; column < panel_width; column += 4) {
      std::memcpy(accumulators + column, unsorted + place_of(column), 4 * sizeof(float));
    }
  }
}

void add_scaled(float* __restrict sums, const float* __restrict chains, const ScaledPanel& panel,
                bool in_turn) {
  const auto [rows, columns, width, row_scales, column_scales] = panel;
  for (int row = 0; row < rows; ++row, sums += width, chains += width) {
    const float x = row_scales[row];
    for (int i = 0; i < columns; ++i)
      sums[i] = add_scaled_chain(sums[i], chains[i], x, column_scales[i], in_turn);
  }
}

void finish(float* accumulators, const ScaledPanel& panel, const float* biases,
            const EpilogueConstants& epilogue, unsigned char* out, std::ptrdiff_t stride) {
  for (std::ptrdiff_t row = 0; row < panel.rows; ++row) {
    prefetch(out, (row + 8) * stride);  // Each row is another page of the output.
    prefetch(out, (row + 8) * stride + 64);
    apply_epilogue(accumulators + row * panel.width, panel.columns, panel.row_scales[row],
                   panel.column_scales, biases, epilogue, out + row * stride);
  }
}

constexpr Kernels kernels{
    sfu::apply,
    softmax::largest,
    softmax::weigh,
    add_outer,
    {group_rows, panel_width, sizeof(PackedRow), sizeof(PackedPanel), pack_a, pack_b, multiply,
     sort_columns, add, add_scaled, finish},
    {wide::group_rows, wide::panel_width, sizeof(wide::PackedRow), sizeof(wide::PackedPanel),
     wide::pack_a, wide::pack_b, wide::multiply, nullptr, add, add_scaled, finish},
    {amd::group_rows, wide::panel_width, sizeof(wide::PackedRow), sizeof(wide::PackedPanel),
     wide::pack_a, wide::pack_b, amd::multiply, nullptr, add, add_scaled, finish},
#if !HWY_ARCH_WASM
    {single::group_rows, panel_width, sizeof(single::PackedRow), sizeof(single::PackedPanel),
     single::pack_a, single::pack_b, single::multiply, sort_columns, add, add_scaled, finish,
     place_of, single::dot}
#endif
};

}  // namespace
}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace mmaemu::detail {

std::vector<SimdTarget> simd_targets() {
  std::vector<SimdTarget> targets;
#if HWY_ARCH_X86_64
  const auto offer = [&](std::string_view name, std::int64_t target, const Kernels& kernels) {
    targets.push_back({name, (hwy::SupportedTargets() & target) != 0 ? &kernels : nullptr});
  };
#if HWY_TARGETS & HWY_AVX3
  offer("cpu:avx512", HWY_AVX3, N_AVX3::kernels);
#endif
#if HWY_TARGETS & HWY_AVX2
  offer("cpu:avx2", HWY_AVX2, N_AVX2::kernels);
#endif
#if HWY_TARGETS & HWY_SSE4
  offer("cpu:sse4", HWY_SSE4, N_SSE4::kernels);
#endif
#elif HWY_ARCH_ARM_A64
  targets.push_back({"cpu:neon", &HWY_STATIC_DISPATCH(kernels)});
#elif HWY_ARCH_WASM
  targets.push_back({"cpu:simd128", &HWY_STATIC_DISPATCH(kernels)});
#endif
  return targets;
}

}  // namespace mmaemu::detail
#endif
