// Every field of each struct in a Plan. Sealing a plan and asking a kernel about one both go
// through these, and a kernel's Acceptance has structs of the same shapes. So a new field does not
// compile until it is here, and until every kernel says which of its values it takes.
#pragma once

#include <tuple>

namespace mmaemu::detail {

auto problem_fields(auto& problem) {
  auto& [m, n, k, a_format, b_format] = problem;
  return std::tie(m, n, k, a_format, b_format);
}

auto unit_fields(auto& unit) {
  auto& [block, term_bits, result_bits, floor, fp16_floor, late_c, two_fp16_steps, group, family] =
      unit;
  return std::tie(block, term_bits, result_bits, floor, fp16_floor, late_c, two_fp16_steps, group,
                  family);
}

auto schedule_fields(auto& schedule) {
  auto& [tile, chunk, splits, order, remainder_tile, accumulator, addend_format, total_format] =
      schedule;
  return std::tie(tile, chunk, splits, order, remainder_tile, accumulator, addend_format,
                  total_format);
}

auto split_fields(auto& split) {
  auto& [first_tile, tile_stride, size] = split;
  return std::tie(first_tile, tile_stride, size);
}

auto addend_fields(auto& addend) {
  auto& [split, paired_split] = addend;
  return std::tie(split, paired_split);
}

auto epilogue_fields(auto& epilogue) {
  auto& [alpha, result_scale, format, scale_a, scale_b, scale_order, bias_order, is_cast_alone,
         is_amd] = epilogue;
  return std::tie(alpha, result_scale, format, scale_a, scale_b, scale_order, bias_order,
                  is_cast_alone, is_amd);
}

auto inputs_fields(auto& inputs) {
  auto& [recipe, bias, row_scales, column_scales, c, sparse_a, lookup_b] = inputs;
  return std::tie(recipe, bias, row_scales, column_scales, c, sparse_a, lookup_b);
}

}  // namespace mmaemu::detail
