#include "cuda/launch.h"

#include <fmt/format.h>

#include <bit>
#include <map>

#include "cuda/compiler.h"
#include "cuda/kernels/arguments.h"
#include "numerics/make_schedule.h"
#include "support/memory.h"

namespace mmaemu::cuda {
namespace {

kernels::Lines lines_of(const Matrix& matrix) {
  const FormatInfo& format = info(matrix.format);
  return {static_cast<const unsigned char*>(matrix.data),
          matrix.rows,
          matrix.row_stride,
          matrix.column_stride,
          {format.bytes, format.fraction_bits, format.ignored_bits, format.bias(),
           format.largest_code, format.has_infinity, format.sign_bit()}};
}

kernels::Lines lines_of(const std::optional<Matrix>& extra) {
  return extra ? lines_of(*extra) : kernels::Lines{};
}

kernels::Lines elements_of(const std::optional<Matrix>& vector) {
  return lines_of(vector && vector->columns != 1 ? vector->transposed() : vector);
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
          schedule.order[0].split != 0 ? static_cast<int>(schedule.order.size()) - 1 : 0};
  if (follows(walk, schedule)) return walk;
  throw BackendUnavailableError("the CUDA kernels cannot follow this schedule of K");
}

}  // namespace

CUfunction load_function(const PresentGpu& gpu, const std::string& source) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, CUfunction> functions;
  const std::scoped_lock lock(mutex);
  CUfunction& kept = functions[{gpu.ordinal, source}];
  if (kept != nullptr) return kept;

  const Driver& cuda = driver();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  cuda.check(cuda.cuModuleLoadData(&module, compile(source, gpu.facts.capability).c_str()),
             fmt::format("load what NVRTC {} compiled, with a driver for CUDA {}", nvrtc_version(),
                         cuda_version_text(cuda.version)));
  cuda.check(cuda.cuModuleGetFunction(&function, module, "kernel"), "find the kernel");
  return kept = function;
}

detail::Gemm copy_to_gpu(detail::Gemm gemm, std::optional<detail::Side> side) {
  for (const detail::Side each : {detail::Side::a, detail::Side::b}) {
    if (side && side != each) continue;
    Matrix& operand = each == detail::Side::a ? gemm.a : gemm.b;
    operand = copy_to_gpu(operand);
    for (std::optional<Matrix>* extra : detail::extras_of(gemm.extras, each)) {
      if (*extra) *extra = copy_to_gpu(**extra);
    }
  }
  return gemm;
}

void launch(const PresentGpu& gpu, const Kernel& kernel, const detail::Gemm& gemm,
            CUstream stream) {
  const std::int64_t blocks =
      detail::divide_up(gemm.a.rows, kernel.rows) * detail::divide_up(gemm.b.rows, kernel.columns);
  if (blocks == 0) return;
  if (blocks > max_dimension)
    throw BackendUnavailableError("the output has too many tiles for one launch");
  const Unit& unit = gemm.plan->unit();
  const Schedule& schedule = gemm.plan->schedule();
  const Extras& extras = gemm.extras;
  const RecipeInfo& recipe = info(gemm.plan->inputs().recipe);
  kernels::Arguments arguments{lines_of(gemm.a),
                               lines_of(gemm.b),
                               reinterpret_cast<unsigned char*>(gemm.out),
                               walk_of(*gemm.plan),
                               unit.block,
                               unit.term_bits,
                               unit.result_bits,
                               detail::floor_of(*gemm.plan),
                               unit.late_c,
                               unit.two_fp16_steps,
                               gemm.epilogue(),
                               elements_of(extras.bias),
                               elements_of(extras.row_scales),
                               elements_of(extras.column_scales),
                               lines_of(extras.block_scales_a),
                               lines_of(extras.block_scales_b),
                               lines_of(extras.c),
                               lines_of(extras.a_positions),
                               lines_of(extras.b_tables),
                               unit.group,
                               static_cast<unsigned>(recipe.block),
                               recipe.stage == ScaleStage::product,
                               recipe.recipe == Recipe::blockwise_cutlass,
                               detail::is_sliced(schedule),
                               static_cast<unsigned>(schedule.remainder_tile),
                               detail::constants_of({.format = schedule.accumulator}),
                               detail::constants_of({.format = schedule.addend_format}),
                               detail::constants_of({.format = schedule.total_format})};
  void* parameter = &arguments;

  const Driver& cuda = driver();
  CUfunction function = load_function(gpu, kernel.source());
  const int shared_bytes = kernel.shared_bytes_for(arguments.walk.splits);
  // A kernel has one size past this, so threads cannot set the limit differently.
  constexpr int without_opt_in = 48 << 10;
  if (shared_bytes > without_opt_in) {
    cuda.check(cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       shared_bytes),
               "give the kernel its shared memory");
  }
  cuda.check(cuda.cuLaunchKernel(function, blocks, 1, 1, kernel.threads, 1, 1, shared_bytes, stream,
                                 &parameter, nullptr),
             fmt::format("launch {}", name(kernel.engine)));
}

}  // namespace mmaemu::cuda
