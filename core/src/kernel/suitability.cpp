#include "kernel/suitability.h"

#include <fmt/format.h>

#include "kernel/micro_kernel.h"

namespace mmaemu::detail {

std::optional<std::string> fp8_kernel_lacks(const Plan& plan) {
  const Unit& unit = plan.unit();
  const Inputs& inputs = plan.inputs();
  const int chunk = plan.schedule().chunk;
  for (const Format format : {plan.problem().a_format, plan.problem().b_format}) {
    if (!is_fp8(format)) return fmt::format("{} inputs", name(format));
  }
  if (unit.late_c || unit.two_fp16_steps) return "units that add c late";
  if (unit.term_bits > 13) return fmt::format("terms of {} bits", unit.term_bits);
  // Otherwise a block of padding would cut the accumulator.
  if (unit.result_bits > unit.term_bits) return "results with more bits than terms";
  if (unit.floor > -32) return "a floor above -32";
  if (unit.block != 16 && unit.block != 32) return fmt::format("blocks of {}", unit.block);
  if (chunk % strip_depth != 0) return fmt::format("chunks of {}", chunk);
  if (inputs.sparse_a || inputs.lookup_b) return "compressed operands";
  if (info(inputs.recipe).stage == ScaleStage::product)
    return fmt::format("the recipe {}", name(inputs.recipe));
  if (inputs.c && chunk == 0) return "a chain from a starting accumulator";
  return std::nullopt;
}

std::optional<std::string> wide_kernel_lacks(const Plan& plan) {
  const int block = plan.unit().block;
  if (!plan.inputs().sparse_a) {
    return block <= slab_depth ? std::nullopt : std::optional(fmt::format("blocks of {}", block));
  }
  // With its gaps, a sparse block must be whole groups of four.
  if (2 * block <= slab_depth && block % 2 == 0 && plan.schedule().chunk % 2 == 0)
    return std::nullopt;
  return fmt::format("sparse A in blocks of {} and chunks of {}", block, plan.schedule().chunk);
}

}  // namespace mmaemu::detail
