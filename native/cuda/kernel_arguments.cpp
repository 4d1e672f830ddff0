#include "cuda/kernel_arguments.h"

#include <fmt/format.h>

#include <bit>

#include "numerics/make_schedule.h"
#include "numerics/matrices.h"
#include "support/memory.h"

namespace mmaemu::cuda {
namespace {

using kernels::Slot;

constexpr std::array<std::string_view, Slot::count> slot_names{"A",
                                                               "B",
                                                               "the output",
                                                               "the bias",
                                                               "A's scale",
                                                               "B's scale",
                                                               "the result's scale",
                                                               "A's block scales",
                                                               "B's block scales",
                                                               "the starting accumulator",
                                                               "A's positions",
                                                               "B's tables"};

/// With one element in each line.
std::optional<Matrix> as_column(const std::optional<Matrix>& vector) {
  return vector && vector->columns != 1 ? vector->transposed() : vector;
}

/// With its one element in every line.
std::optional<Matrix> repeated(std::optional<Matrix> scale) {
  if (scale && (scale->rows != 1 || scale->columns != 1)) {
    throw InvalidArgumentError(
        fmt::format("a single scale is [1, 1], not [{}, {}]", scale->rows, scale->columns));
  }
  if (scale) scale->row_stride = 0;
  return scale;
}

std::array<std::optional<Matrix>, Slot::count> matrices_of(const detail::Gemm& gemm) {
  const Epilogue& epilogue = gemm.plan->epilogue();
  const Extras& extras = gemm.extras;
  const DeviceScales scales = epilogue.is_cast_alone ? DeviceScales{} : gemm.device_scales;
  return {gemm.a,
          gemm.b,
          Matrix::row_major(gemm.out, epilogue.format, gemm.a.rows, gemm.b.rows),
          as_column(extras.bias),
          extras.row_scales ? as_column(extras.row_scales) : repeated(scales.a),
          extras.column_scales ? as_column(extras.column_scales) : repeated(scales.b),
          is_fp8(epilogue.format) ? repeated(scales.result) : std::nullopt,
          extras.block_scales_a,
          extras.block_scales_b,
          extras.c,
          extras.a_positions,
          extras.b_tables};
}

bool follows(const kernels::Walk& walk, const Schedule& schedule) {
  if (1 << walk.tile_shift != schedule.tile || walk.addends() != std::ssize(schedule.order))
    return false;
  for (int index = 0; index < walk.addends(); ++index) {
    const auto& [split, paired] = schedule.order[index];
    if (walk.split_of(index, 0) != split || walk.split_of(index, 1) != paired.value_or(-1))
      return false;
  }
  for (int index = 0; index < walk.splits; ++index) {
    const Split& split = schedule.splits[index];
    if (walk.size_of(index) != split.size) return false;
    if (split.size > 0 && walk.k_of(index, split.size - 1) != schedule.k_of(split, split.size - 1))
      return false;
  }
  return true;
}

/// With each split's two slices as one.
Schedule unsliced(const Schedule& sliced) {
  Schedule schedule{.tile = sliced.tile};
  for (const auto& [first, second] : sliced.order) {
    const Split& split = sliced.splits[first];
    schedule.order.push_back({static_cast<int>(schedule.splits.size())});
    schedule.splits.push_back(
        {split.first_tile, 1, split.size + (second ? sliced.splits[*second].size : 0)});
  }
  return schedule;
}

kernels::Walk walk_of(const Plan& plan) {
  const Schedule schedule =
      detail::is_sliced(plan.schedule()) ? unsliced(plan.schedule()) : plan.schedule();
  const std::vector<Split>& splits = schedule.splits;
  const kernels::Walk walk{
      .k = static_cast<unsigned>(plan.depth()),
      .tile_shift = static_cast<unsigned>(std::countr_zero(static_cast<unsigned>(schedule.tile))),
      .first_tile_step = static_cast<unsigned>(splits.size() > 1 ? splits[1].first_tile : 0),
      .tile_stride = static_cast<unsigned>(splits[0].tile_stride),
      .most_tiles = static_cast<unsigned>(detail::divide_up(splits[0].size, schedule.tile)),
      .chunk = static_cast<unsigned>(schedule.chunk),
      .splits = static_cast<int>(splits.size()),
      .pair_distance =
          schedule.order[0].split != 0 ? static_cast<int>(schedule.order.size()) - 1 : 0,
      .remainder_tile = static_cast<unsigned>(schedule.remainder_tile),
      .is_sliced = detail::is_sliced(plan.schedule())};
  if (follows(walk, schedule)) return walk;
  throw BackendUnavailableError("the CUDA kernels cannot follow this schedule of K");
}

}  // namespace

kernels::Arguments arguments_for(const Plan& plan, Tf32Rounding rounding) {
  const Unit& unit = plan.unit();
  const Schedule& schedule = plan.schedule();
  const RecipeInfo& recipe = info(plan.inputs().recipe);
  return {.columns = static_cast<unsigned>(plan.problem().n),
          .walk = walk_of(plan),
          .block = unit.block,
          .term_bits = unit.term_bits,
          .result_bits = unit.result_bits,
          .floor = detail::floor_of(plan),
          .late_c = unit.late_c,
          .two_fp16_steps = unit.two_fp16_steps,
          .group = unit.group,
          .family = unit.family,
          .scale_block = static_cast<unsigned>(recipe.block),
          .scales_products = recipe.stage == ScaleStage::product,
          .scales_in_turn = recipe.recipe == Recipe::blockwise_cutlass,
          .tf32_rounding = static_cast<unsigned>(rounding),
          .epilogue = detail::constants_of(plan),
          .accumulator = detail::constants_of({.format = schedule.accumulator}),
          .addend = detail::constants_of({.format = schedule.addend_format}),
          .total = detail::constants_of({.format = schedule.total_format})};
}

Member::Member(const detail::Gemm& gemm) {
  const auto matrices = matrices_of(gemm);
  for (int slot = 0; slot < Slot::count; ++slot) {
    const std::optional<Matrix>& matrix = matrices.at(slot);
    if (!matrix) continue;
    const FormatInfo& format = info(matrix->format);
    const auto address = std::bit_cast<std::uintptr_t>(matrix->data);
    if (detail::size_of(*matrix) != 0 && (address == 0 || address % format.bytes != 0)) {
      throw InvalidArgumentError(fmt::format("the address of {} is null, or not aligned to {}",
                                             slot_names.at(slot), name(matrix->format)));
    }
    const bool has_tiles = (slot == Slot::block_scales_a && matrix->rows != gemm.a.rows) ||
                           (slot == Slot::block_scales_b && matrix->rows != gemm.b.rows);
    series.data[slot] = std::bit_cast<unsigned char*>(address);
    layouts.at(slot) = {
        matrix->row_stride,
        matrix->column_stride,
        has_tiles ? std::countr_zero(unsigned{lines_in_scale_tile}) : 0,
        {format.bytes, format.fraction_bits, format.ignored_bits, format.bias(),
         format.largest_code, format.has_infinity, format.sign_bit(), format.is_fnuz}};
  }
  const Epilogue& epilogue = gemm.plan->epilogue();
  series.rows = static_cast<unsigned>(gemm.a.rows);
  series.scale_a = epilogue.scale_a;
  series.scale_b = epilogue.scale_b;
  series.result_scale = epilogue.result_scale;
}

}  // namespace mmaemu::cuda
