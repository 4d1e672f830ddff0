#include "kernel/self_check.h"

#include <fmt/format.h>

#include <array>

#include "kernel/reference.h"
#include "kernel/tile_driver.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "operand/awkward.h"

namespace mmaemu::detail {
namespace {

std::optional<std::string> compare(const MicroKernel& kernel, const GemmOptions& options,
                                   const Matrix& a, const Matrix& b) {
  const Plan plan = plan_gemm({a.rows, b.rows, a.columns, a.format, b.format}, options).plan;
  const NewMatrix out = allocate_matrix(plan.epilogue().format, a.rows, b.rows);
  const Gemm gemm{&plan, a, b, out.data, false, options.extras};
  const TileShape shape{static_cast<int>(a.rows), static_cast<int>(b.rows)};
  TileDriver(gemm, kernel, shape).run({0, 0, shape.rows, shape.columns}, [](std::int64_t) {});

  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t column = 0; column < b.rows; ++column) {
      const std::uint32_t expected = reference_output(gemm, row, column);
      if (out.matrix.code(row, column) == expected) continue;
      return fmt::format("{} in blocks of {}, output ({}, {}) of [{}, {}] is {:#x}, not {:#x}",
                         name(a.format), plan.unit().block, row, column, a.rows, b.rows,
                         out.matrix.code(row, column), expected);
    }
  }
  return std::nullopt;
}

std::optional<std::string> check_fp8_kernel(const MicroKernel& kernel, Random& random) {
  constexpr std::array outputs{Format::bf16, Format::e4m3, Format::fp16, Format::e5m2};
  // With one row short of three groups, every instance of the micro-kernel runs.
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const Matrix a = awkward_operand(index < 2 ? Format::e4m3 : Format::e5m2,
                                     3 * kernel.group_rows - 1, 140, true, random);
    const Matrix b = awkward_operand(index % 3 == 0 ? Format::e4m3 : Format::e5m2,
                                     kernel.panel_width + 1, 140, index % 3 != 1, random);
    GemmOptions options{
        .preset = fmt::format("block={},term=13,result=13,chunk=128", 16 << (index % 2)),
        .fast = index < 2};
    if (auto failure = compare(kernel, options, a, b)) return failure;
    options.out_dtype = outputs[index];
    options.scale_a = 0x1.3p-12F;
    if (index == 3)
      options.extras = awkward_extras(Recipe::blockwise, a.rows, b.rows, a.columns, random);
    if (auto failure = compare(kernel, options, a, b)) return failure;
  }
  return std::nullopt;
}

std::optional<std::string> check_wide_kernel(const MicroKernel& kernel, Random& random) {
  struct WideTrial {
    const char* preset;
    Format format;
    Recipe recipe;
  };
  // fp16 and FP6 take the quick loop, and the others the general one.
  for (const auto& [preset, format, recipe] :
       {WideTrial{"hopper", Format::fp16, Recipe::tensorwise},
        {"ampere", Format::tf32, Recipe::tensorwise},
        {"sm90_mma_sync", Format::e4m3, Recipe::tensorwise},
        {"blackwell_native", Format::e3m2, Recipe::mx},
        {"blackwell_native", Format::e2m1, Recipe::nvfp4}}) {
    const Matrix a = awkward_operand(format, 2 * kernel.group_rows + 1, 70, true, random);
    const Matrix b =
        awkward_operand(format, kernel.panel_width + 1, 70, true, random, format != Format::fp16);
    GemmOptions options{.preset = preset, .fast = true};
    if (recipe != Recipe::tensorwise)
      options.extras = awkward_extras(recipe, a.rows, b.rows, a.columns, random);
    if (auto failure = compare(kernel, options, a, b)) return failure;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> self_check(const Kernels& kernels) {
  const DefaultFloatMode float_mode;
  Random random(1);
  if (auto failure = check_fp8_kernel(kernels.fp8, random)) return failure;
  return check_wide_kernel(kernels.wide, random);
}

}  // namespace mmaemu::detail
