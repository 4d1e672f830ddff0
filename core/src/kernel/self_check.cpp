#include "kernel/self_check.h"

#include "kernel/cpu_kernels.h"
#include "kernel/tile_driver.h"
#include "kernel/trials.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"

namespace mmaemu::detail {
namespace {

std::optional<std::string> fault_of(const MicroKernel& kernel, const TrialProduct& product) {
  Gemm gemm = product.gemm();
  const TileShape shape{static_cast<int>(gemm.a.rows), static_cast<int>(gemm.b.rows)};
  const NewMatrix out = allocate_matrix(gemm.plan->epilogue().format, shape.rows, shape.columns);
  gemm.out = out.data;
  TileDriver(gemm, kernel, shape).run({0, 0, shape.rows, shape.columns}, [](std::int64_t) {});
  return product.first_fault(out.matrix);
}

/// Both blocks in both modes, each pair of formats, and each output.
std::vector<Trial> fp8_trials() {
  using enum Format;
  constexpr float scale = 0x1.3p-12F;
  return {{70, e4m3, e4m3, {"ada", true}},
          {70, e4m3, e5m2, {"hopper", true}, false},
          {140, e5m2, e5m2, {"ada", false}},
          {140, e5m2, e4m3, {"hopper", false}},
          {8, e4m3, e4m3, {"ada", true, {}, bf16, scale}},
          {8, e4m3, e5m2, {"hopper", true, {}, e4m3, scale}},
          {8, e5m2, e5m2, {"ada", false, {}, fp16, scale}},
          {8, e5m2, e4m3, {"hopper", false, {}, e5m2, scale}}};
}

/// fp16 takes the quick loop, and tf32 the general one.
std::vector<Trial> wide_trials() {
  return {{70, Format::fp16, Format::fp16, {"hopper"}},
          {70, Format::tf32, Format::tf32, {"ampere"}}};
}

}  // namespace

std::optional<std::string> self_check(const Kernels& kernels) {
  const DefaultFloatMode float_mode;
  Random random(1);
  for (const auto& [kernel, trials] :
       {std::pair{&kernels.fp8, fp8_trials()}, {&kernels.wide, wide_trials()}}) {
    for (const Trial& trial : trials) {
      // With one row short of three groups, every instance of the micro-kernel runs.
      const TrialProduct product(trial, 3 * kernel->group_rows - 1, kernel->panel_width + 1,
                                 random);
      if (auto fault = fault_of(*kernel, product)) return fault;
    }
  }
  for (const Trial& trial : preset_trials()) {
    const TrialProduct product(trial, 5, 7, random);
    const CpuKernel* taker = cpu_kernel_for(*product.gemm().plan);
    if (taker == nullptr) continue;
    if (auto fault = fault_of(kernels.*taker->code, product)) return fault;
  }
  return std::nullopt;
}

}  // namespace mmaemu::detail
