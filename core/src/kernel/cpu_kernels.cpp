#include "kernel/cpu_kernels.h"

#include <algorithm>
#include <array>
#include <bit>

#include "numerics/float_mode.h"

namespace mmaemu::detail {
namespace {

constexpr Values fp8_formats = Values::among(Format::e4m3, Format::e5m2);
constexpr Values single_formats =
    Values::among(Format::e4m3, Format::e5m2, Format::e3m2, Format::e2m3, Format::e2m1,
                  Format::fp16, Format::bf16, Format::tf32);

constexpr Values all_recipes = Values::among(
    Recipe::tensorwise, Recipe::rowwise, Recipe::rowwise_swapped, Recipe::blockwise,
    Recipe::blockwise_cutlass, Recipe::mx, Recipe::nvfp4, Recipe::mxf4, Recipe::mxf4_16);

/// A strip's elements must be consecutive in K.
const char* strip_lack(const Schedule& schedule) {
  const auto is_contiguous = [](const Split& split) { return split.tile_stride == 1; };
  return schedule.tile % strip_depth == 0 || std::ranges::all_of(schedule.splits, is_contiguous)
             ? nullptr
             : "short tiles that are apart";
}

const char* single_combination_lack(const Plan& plan) {
  const Unit& unit = plan.unit();
  const bool has_bytes = info(plan.problem().a_format).bytes == 1;
  const bool has_scales = info(plan.inputs().recipe).stage == ScaleStage::product;
  if (!has_rounding_modes) return "a target with no rounding modes";
  if (has_scales && plan.schedule().tile % strip_depth != 0) return "block scales in short tiles";
  if (unit.group > 1)
    return unit.block == 64 && has_scales && unit.term_bits >= 23 ? strip_lack(plan.schedule())
                                                                  : "these groups";
  if (!std::has_single_bit(static_cast<unsigned>(unit.block)) ||
      unit.block > (has_bytes ? 32 : 16) || unit.term_bits > 25)
    return "sums that outgrow 32 bits";
  // Only tiny terms could lose bits at its least E.
  if (unit.term_bits < 23 && (!has_bytes || has_scales)) return "tiny terms of few bits";
  return strip_lack(plan.schedule());
}

/// With its gaps, a sparse block must be whole groups of four.
const char* wide_combination_lack(const Plan& plan) {
  const int block = plan.unit().block;
  if (!plan.inputs().sparse_a ||
      (2 * block <= slab_depth && block % 2 == 0 && plan.schedule().chunk % 2 == 0))
    return strip_lack(plan.schedule());
  return "sparse A in blocks above 64, or in blocks or chunks of odd length";
}

/// In floats.
constexpr Acceptance fp8_kernel{
    .problem = {.m = any, .n = any, .k = any, .a_format = fp8_formats, .b_format = fp8_formats},
    .unit = {.block = Values::range(16, 32, 16),
             .term_bits = Values::range(1, 13),
             .result_bits = Values::range(1, 13),
             .floor = Values::range(-300, -32),
             .fp16_floor = any,
             .late_c = never,
             .two_fp16_steps = never,
             .group = Values::among(1),
             .family = only_nvidia},
    .schedule = {.tile = Values::range(64, 128, 64),
                 .chunk = Values::range(0, max_dimension, strip_depth),
                 .splits = any,
                 .order = any,
                 .remainder_tile = never,
                 .accumulator = only_fp32,
                 .addend_format = only_fp32,
                 .total_format = only_fp32},
    .split = {.first_tile = any, .tile_stride = any, .size = any},
    .addend = {.split = any, .paired_split = either},
    .epilogue = shared_epilogue,
    .inputs = {.recipe = Values::among(Recipe::tensorwise, Recipe::rowwise, Recipe::rowwise_swapped,
                                       Recipe::blockwise, Recipe::blockwise_cutlass),
               .bias = either,
               .row_scales = either,
               .column_scales = either,
               .c = either,
               .sparse_a = never,
               .lookup_b = never},
    .lacks_combination = fp8_combination_lack};

/// In floats and 32-bit integers.
constexpr Acceptance single_kernel{
    .problem =
        {.m = any, .n = any, .k = any, .a_format = single_formats, .b_format = single_formats},
    .unit = {.block = Values::range(4, 64, 4),
             .term_bits = Values::range(1, 35),
             .result_bits = Values::range(1, 23),
             .floor = Values::range(-300, -101),
             .fp16_floor = any,
             .late_c = never,
             .two_fp16_steps = never,
             .group = Values::among(1, 16),
             .family = only_nvidia},
    .schedule = {.tile = Values::range(8, 128, 8),
                 .chunk = Values::range(0, max_dimension, strip_depth),
                 .splits = any,
                 .order = any,
                 .remainder_tile = any,
                 .accumulator = only_fp32,
                 .addend_format = merge_formats,
                 .total_format = merge_formats},
    .split = {.first_tile = any, .tile_stride = any, .size = any},
    .addend = {.split = any, .paired_split = either},
    .epilogue = shared_epilogue,
    .inputs = {.recipe = all_recipes,
               .bias = either,
               .row_scales = either,
               .column_scales = either,
               .c = either,
               .sparse_a = never,
               .lookup_b = never},
    .lacks_combination = single_combination_lack};

/// In doubles.
constexpr Acceptance wide_kernel{
    .problem = {.m = any, .n = any, .k = any, .a_format = input_formats, .b_format = input_formats},
    .unit = {.block = Values::range(1, slab_depth),
             .term_bits = Values::range(1, 40),
             .result_bits = Values::range(1, 23),
             .floor = Values::range(-300, 300),
             .fp16_floor = any,
             .late_c = either,
             .two_fp16_steps = either,
             .group = Values::among(1, 16),
             .family = only_nvidia},
    .schedule = {.tile = Values::range(8, 128, 8),
                 .chunk = any,
                 .splits = any,
                 .order = any,
                 .remainder_tile = any,
                 .accumulator = Values::among(Format::fp32, Format::fp16),
                 .addend_format = merge_formats,
                 .total_format = merge_formats},
    .split = {.first_tile = any, .tile_stride = any, .size = any},
    .addend = {.split = any, .paired_split = either},
    .epilogue = shared_epilogue,
    .inputs = {.recipe = all_recipes,
               .bias = either,
               .row_scales = either,
               .column_scales = either,
               .c = either,
               .sparse_a = either,
               .lookup_b = either},
    .lacks_combination = wide_combination_lack};

/// In doubles, on the wide kernel's packing. A family's blocks are those of its presets.
constexpr Acceptance amd_kernel{
    .problem = wide_kernel.problem,
    .unit = {.block = Values::among(2, 4, 8, 16),
             .term_bits = any,
             .result_bits = any,
             .floor = any,
             .fp16_floor = any,
             .late_c = never,
             .two_fp16_steps = never,
             .group = Values::among(1),
             .family = Values::among(UnitFamily::cdna1, UnitFamily::cdna2, UnitFamily::cdna3,
                                     UnitFamily::cdna3_fp8, UnitFamily::rdna3, UnitFamily::rdna4,
                                     UnitFamily::rdna4_fp8)},
    .schedule = {.tile = Values::range(64, 128, 64),
                 .chunk = any,
                 .splits = Values::among(1),
                 .order = Values::among(1),
                 .remainder_tile = never,
                 .accumulator = only_fp32,
                 .addend_format = only_fp32,
                 .total_format = only_fp32},
    .split = fp8_kernel.split,
    .addend = fp8_kernel.addend,
    .epilogue = shared_epilogue,
    .inputs = fp8_kernel.inputs,
    .lacks_combination = nullptr};

constexpr std::array fastest_first{
    CpuKernel{&Kernels::fp8, 1, fp8_kernel}, CpuKernel{&Kernels::single, 2, single_kernel},
    CpuKernel{&Kernels::wide, 3, wide_kernel}, CpuKernel{&Kernels::amd, 6, amd_kernel}};
constexpr int reference_cost = 512;

}  // namespace

const CpuKernel* cpu_kernel_for(const Plan& plan) {
  for (const CpuKernel& kernel : fastest_first) {
    if (!lack_of(kernel.takes, plan)) return &kernel;
  }
  return nullptr;
}

const CpuKernel* dot_kernel_for(const Plan& plan) {
  const CpuKernel& single = fastest_first[1];
  return lack_of(single.takes, plan) ? nullptr : &single;
}

std::string cpu_lack_of(const Plan& plan) {
  return lack_of(plan.unit().is_amd() ? amd_kernel : wide_kernel, plan).value_or("");
}

const char* fp8_unit_lack(const Plan& plan) {
  // Otherwise a block of padding would cut the accumulator.
  return plan.unit().result_bits > plan.unit().term_bits ? "results with more bits than terms"
                                                         : nullptr;
}

const char* fp8_combination_lack(const Plan& plan) {
  if (const char* lack = fp8_unit_lack(plan)) return lack;
  return plan.inputs().c && plan.schedule().chunk == 0 ? "a chain from a starting accumulator"
                                                       : nullptr;
}

int cost_of(const Plan& plan, std::string_view backend) {
  const CpuKernel* kernel = backend == "reference" ? nullptr : cpu_kernel_for(plan);
  return kernel != nullptr ? kernel->cost : reference_cost;
}

}  // namespace mmaemu::detail
