#include "kernel/self_check.h"

#include "kernel/cpu_kernels.h"
#include "kernel/reference.h"
#include "kernel/tile_driver.h"
#include "kernel/trials.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "numerics/special_functions.h"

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

/// The presets' trials take AMD's general loops, so each of those is repeated with ordinary data.
std::vector<Trial> with_ordinary_amd(const std::vector<Trial>& of_presets) {
  std::vector<Trial> trials = of_presets;
  for (Trial trial : of_presets) {
    trial.is_bell_curve = true;
    if (parse_preset(trial.options.preset).is_amd()) trials.push_back(trial);
  }
  return trials;
}

/// Each way to decode, and each length of a block. None where the target lacks the kernel.
std::vector<Trial> single_trials(const MicroKernel& kernel) {
  using enum Format;
  if (kernel.multiply == nullptr) return {};
  const auto trial = [](Format a, Format b, const char* preset, bool is_b_k_major,
                        std::optional<Recipe> recipe = {}) {
    return Trial{70,           a,     b,   {.preset = preset, .accumulate = true, .recipe = recipe},
                 is_b_k_major, false, true};
  };
  return {trial(bf16, bf16, "hopper", true), trial(fp16, fp16, "ampere", false),
          trial(tf32, tf32, "ampere", true),
          trial(e5m2, e4m3, "blackwell_native", false, Recipe::mx),
          trial(e2m1, e2m1, "blackwell_native", true, Recipe::nvfp4)};
}

/// Dot products are the diagonal of a product.
std::optional<std::string> dot_fault_of(const MicroKernel& kernel, const Gemm& gemm) {
  std::vector<float> sums(gemm.a.rows);
  {
    [[maybe_unused]] const RoundTowardZero rounding;
    if (!kernel.dot(gemm, {0, static_cast<int>(sums.size())}, 0, gemm.a.columns, sums.data()))
      return "a dot product is refused";
  }
  for (std::int64_t row = 0; row < gemm.a.rows; ++row) {
    if (bits_of(sums[row]) != bits_of(reference_accumulator(gemm, row, row)))
      return "a dot product has other bits";
  }
  return std::nullopt;
}

std::optional<std::string> special_fault_of(const Kernels& kernels) {
  Random random(2);
  std::array<float, 4 * most_lanes> x{};
  std::array<float, x.size()> y{};
  // Every other one lies between 2^-8 and 2^8, where the functions are of use.
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto bits = static_cast<std::uint32_t>(random.next());
    x[i] = float_of(i % 2 == 0 ? bits : (bits & 0x87FFFFFF) + (119 << 23));
  }
  for (int each = 0; each <= static_cast<int>(Special::logf); ++each) {
    const auto function = static_cast<Special>(each);
    kernels.special(function, x.data(), y.data(), x.size());
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (bits_of(y[i]) != bits_of(special_of(function, x[i])))
        return "a special function has other bits";
    }
  }
  return std::nullopt;
}

bool adds_outer_products(const Kernels& kernels) {
  constexpr std::int64_t depth = 5;
  Random random(3);
  std::array<double, depth * outer_columns> values{};
  for (double& each : values)
    each = float_of((static_cast<std::uint32_t>(random.next()) & 0x87FFFFFF) + (119 << 23));
  std::array<double, std::size_t{outer_rows} * outer_columns> found{};
  auto expected = found;
  kernels.add_outer(values.data(), values.data(), depth, found.data(), outer_columns);
  reference_add_outer(values.data(), values.data(), depth, expected.data(), outer_columns);
  return found == expected;
}

}  // namespace

std::optional<std::string> self_check(const Kernels& kernels) {
  const DefaultFloatMode float_mode;
  if (auto fault = special_fault_of(kernels)) return fault;
  if (!adds_outer_products(kernels)) return "a portable product has other bits";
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
  for (const Trial& trial : single_trials(kernels.single)) {
    const TrialProduct product(trial, kernels.single.group_rows + 1, kernels.single.panel_width + 1,
                               random);
    if (auto fault = fault_of(kernels.single, product)) return fault;
    if (auto fault = dot_fault_of(kernels.single, product.gemm())) return fault;
  }
  for (const Trial& trial : with_ordinary_amd(preset_trials())) {
    const TrialProduct product(trial, 5, 7, random);
    const CpuKernel* taker = cpu_kernel_for(*product.gemm().plan);
    if (taker == nullptr) continue;
    if (auto fault = fault_of(kernels.*taker->code, product)) return fault;
  }
  return std::nullopt;
}

}  // namespace mmaemu::detail
