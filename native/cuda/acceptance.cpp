#include "cuda/acceptance.h"

#include <array>

#include "kernel/cpu_kernels.h"

namespace mmaemu::cuda {
namespace {

using detail::Acceptance, detail::Values;
using detail::any, detail::either, detail::never, detail::shared_epilogue;
using detail::input_formats, detail::merge_formats, detail::only_fp32, detail::only_nvidia;

constexpr Values all_recipes = Values::among(
    Recipe::tensorwise, Recipe::rowwise, Recipe::rowwise_swapped, Recipe::blockwise,
    Recipe::blockwise_cutlass, Recipe::mx, Recipe::nvfp4, Recipe::mxf4, Recipe::mxf4_16);

constexpr Acceptance plain_engine{
    .problem = {.m = any, .n = any, .k = any, .a_format = input_formats, .b_format = input_formats},
    .unit = {.block = Values::range(1, 256),
             .term_bits = Values::range(0, 40),
             .result_bits = Values::range(1, 23),
             .floor = Values::range(-300, 300),
             .fp16_floor = any,
             .late_c = either,
             .two_fp16_steps = either,
             .group = Values::among(1, 16),
             .family = Values::among(UnitFamily::nvidia, UnitFamily::cdna1, UnitFamily::cdna2,
                                     UnitFamily::cdna3, UnitFamily::cdna3_fp8, UnitFamily::rdna3,
                                     UnitFamily::rdna4, UnitFamily::rdna4_fp8)},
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
    .lacks_combination = nullptr};

const char* wide_lack(const Plan& plan) {
  const Unit& unit = plan.unit();
  if (is_fnuz(plan.problem().a_format)) return "FNUZ inputs";
  if (unit.group > 1) return nullptr;
  // Its nudge must stay under a term's last place, which must be able to be the least float.
  if (unit.term_bits > 27) return "terms of over 27 bits";
  return unit.floor - unit.term_bits > -149 ? "a floor that cuts subnormals" : nullptr;
}

/// Its kernels each take one block and one kind of codes.
constexpr Acceptance wide_engine{.problem = plain_engine.problem,
                                 .unit = {.block = Values::range(4, 64, 4),
                                          .term_bits = Values::range(23, 40),
                                          .result_bits = Values::among(23),
                                          .floor = Values::range(-300, 300),
                                          .fp16_floor = any,
                                          .late_c = never,
                                          .two_fp16_steps = never,
                                          .group = Values::among(1, 16),
                                          .family = only_nvidia},
                                 .schedule = {.tile = Values::range(8, 128, 8),
                                              .chunk = any,
                                              .splits = any,
                                              .order = any,
                                              .remainder_tile = any,
                                              .accumulator = only_fp32,
                                              .addend_format = merge_formats,
                                              .total_format = merge_formats},
                                 .split = plain_engine.split,
                                 .addend = plain_engine.addend,
                                 .epilogue = shared_epilogue,
                                 .inputs = {.recipe = all_recipes,
                                            .bias = either,
                                            .row_scales = either,
                                            .column_scales = either,
                                            .c = either,
                                            .sparse_a = never,
                                            .lookup_b = never},
                                 .lacks_combination = wide_lack};

/// For the two engines of kernels/tiled.h.
constexpr Acceptance tiled_engine(Values formats, Values term_bits,
                                  decltype(Acceptance::lacks_combination) lack) {
  return {.problem = {.m = any, .n = any, .k = any, .a_format = formats, .b_format = formats},
          .unit = {.block = Values::range(16, 32, 16),
                   .term_bits = term_bits,
                   .result_bits = Values::range(1, 13),
                   .floor = Values::range(-300, -32),
                   .fp16_floor = any,
                   .late_c = never,
                   .two_fp16_steps = never,
                   .group = Values::among(1),
                   .family = only_nvidia},
          .schedule = {.tile = Values::range(64, 128, 64),
                       .chunk = any,
                       .splits = any,
                       .order = any,
                       .remainder_tile = never,
                       .accumulator = only_fp32,
                       .addend_format = only_fp32,
                       .total_format = only_fp32},
          .split = {.first_tile = any, .tile_stride = any, .size = any},
          .addend = {.split = any, .paired_split = either},
          .epilogue = shared_epilogue,
          .inputs = {.recipe =
                         Values::among(Recipe::tensorwise, Recipe::rowwise, Recipe::rowwise_swapped,
                                       Recipe::blockwise, Recipe::blockwise_cutlass),
                     .bias = either,
                     .row_scales = either,
                     .column_scales = either,
                     .c = either,
                     .sparse_a = never,
                     .lookup_b = never},
          .lacks_combination = lack};
}

constexpr std::array by_engine{
    plain_engine, wide_engine,
    tiled_engine(Values::among(Format::e4m3, Format::e5m2), Values::range(1, 13),
                 detail::fp8_unit_lack),
    // Its least E would cut a small starting accumulator.
    tiled_engine(Values::among(Format::e4m3), Values::among(13), detail::fp8_combination_lack)};

}  // namespace

const Acceptance& acceptance_of(Engine engine) {
  return by_engine.at(static_cast<std::size_t>(engine));
}

}  // namespace mmaemu::cuda
