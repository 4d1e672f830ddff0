#include "kernel/wide_gather.h"

#include <algorithm>
#include <array>

#include "numerics/number.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

template <class Code>
void gather_stored(const Matrix& matrix, std::int64_t line, const Slab& slab, std::ptrdiff_t ahead,
                   std::uint32_t* codes, std::ptrdiff_t stride) {
  const std::int64_t step = matrix.column_stride;
  const void* data = matrix.data;
  for (int i = 0; i < slab.size;) {
    const int end = i + slab.run_from(i);
    std::int64_t at = line * matrix.row_stride + slab.k_of(i) * step;
    prefetch(data, static_cast<std::ptrdiff_t>((at + ahead) * std::int64_t{sizeof(Code)}));
#pragma GCC unroll 4
    for (; i < end; ++i, at += step, codes += stride) *codes = load<Code>(data, at);
  }
}

}  // namespace

std::bitset<slab_depth> gather_line(const Gemm& gemm, Side side, std::int64_t line,
                                    const Slab& slab, std::ptrdiff_t ahead, std::uint32_t* codes,
                                    std::ptrdiff_t stride) {
  std::bitset<slab_depth> dropped;
  if (side == Side::a ? gemm.extras.a_positions : gemm.extras.b_tables) {
    for (int i = 0; i < slab.size; ++i) {
      const auto code = gemm.code(side, line, slab.k_of(i));
      codes[i * stride] = code.value_or(0);
      dropped[i] = !code;
    }
    return dropped;
  }
  const Matrix& matrix = gemm.operand(side);
  const int bytes = info(matrix.format).bytes;
  const auto gather = bytes == 1   ? gather_stored<std::uint8_t>
                      : bytes == 2 ? gather_stored<std::uint16_t>
                                   : gather_stored<std::uint32_t>;
  gather(matrix, line, slab, ahead, codes, stride);
  return dropped;
}

void order_as_two_steps(std::uint32_t* codes, int depth, int width) {
  const std::ptrdiff_t pair = 2 * std::ptrdiff_t{width};
  for (int first = 0; first < depth; first += 32, codes += 16 * pair) {
    for (std::ptrdiff_t next = 1; next < 8; ++next) {
      std::rotate(codes + next * pair, codes + 2 * next * pair, codes + (2 * next + 1) * pair);
    }
  }
}

int product_scale_block(const Gemm& gemm) {
  const RecipeInfo& rule = info(gemm.plan->inputs().recipe);
  return rule.stage == ScaleStage::product ? rule.block : 0;
}

BlockScale block_scale_in(const Gemm& gemm, Side side, std::int64_t line, const Slab& slab,
                          int index) {
  if (index >= slab.size) return {};
  Number scale = unpack(gemm.block_scale_code(side, line, slab.k_of(index)),
                        info(info(gemm.plan->inputs().recipe).scale_format));
  scale.negative = false;
  return {to_double(scale), scale.is_zero() ? -2000 : scale.exponent};
}

}  // namespace mmaemu::detail
