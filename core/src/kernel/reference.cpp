#include "kernel/reference.h"

#include <algorithm>

#include "numerics/chain.h"
#include "support/memory.h"

namespace mmaemu::detail {

float reference_accumulator(const Gemm& gemm, std::int64_t row, std::int64_t column) {
  const Schedule& schedule = gemm.plan->schedule();
  Chain chain(gemm.plan->unit(), gemm.a.format, gemm.b.format, Format::fp32);

  const auto partial_sum = [&](int split_index) {
    const Split& split = schedule.splits[static_cast<std::size_t>(split_index)];
    const std::int64_t chunk = schedule.chunk != 0 ? schedule.chunk : split.size;
    float sum = 0;
    for (std::int64_t begin = 0; begin < split.size; begin += chunk) {
      chain.start(0);
      for (std::int64_t i = begin; i < std::min(begin + chunk, split.size); ++i) {
        const std::int64_t k = schedule.k_of(split, i);
        chain.push(gemm.a.code(row, k), gemm.b.code(column, k));
      }
      sum += float_of(chain.finish());
    }
    return sum;
  };

  float total = 0;
  for (const Addend& addend : schedule.order) {
    const float partial = partial_sum(addend.split);
    total += addend.paired_split ? partial + partial_sum(*addend.paired_split) : partial;
  }
  return total;
}

std::uint32_t output_code(const Gemm& gemm, float accumulator) {
  const EpilogueConstants epilogue = gemm.epilogue();
  return epilogue.bytes == 4 ? fp32_output(accumulator, epilogue)
                             : narrow_output(accumulator, epilogue);
}

void run_reference_tile(const Gemm& gemm, const Tile& tile, const Heartbeat& heartbeat) {
  const int bytes = info(gemm.plan->epilogue().format).bytes;
  for (std::int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
    for (std::int64_t column = tile.column; column < tile.column + tile.columns; ++column) {
      store_code(gemm.output_at(row, column), 0, bytes,
                 output_code(gemm, reference_accumulator(gemm, row, column)));
      heartbeat(gemm.a.columns);
    }
  }
}

}  // namespace mmaemu::detail
