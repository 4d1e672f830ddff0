#include "kernel/reference.h"

#include <algorithm>

#include "numerics/chain.h"
#include "support/memory.h"

namespace mmaemu::detail {

float reference_accumulator(const Gemm& gemm, std::int64_t row, std::int64_t column,
                            OutputTrace* trace) {
  const Schedule& schedule = gemm.plan->schedule();
  Chain chain(gemm.plan->unit(), gemm.a.format, gemm.b.format, Format::fp32);

  const auto partial_sum = [&](std::size_t index) {
    const Split& split = schedule.splits[index];
    const std::int64_t chunk = schedule.chunk != 0 ? schedule.chunk : split.size;
    float sum = 0;
    for (std::int64_t begin = 0; begin < split.size; begin += chunk) {
      const std::int64_t end = std::min(begin + chunk, split.size);
      chain.start(0);
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t k = schedule.k_of(split, i);
        chain.push(gemm.a.code(row, k), gemm.b.code(column, k));
      }
      const float result = float_of(chain.finish());
      sum += result;
      if (trace != nullptr)
        trace->splits[index].chains.push_back({begin, end - begin, result, sum});
    }
    if (trace != nullptr) trace->splits[index].partial = sum;
    return sum;
  };

  float total = 0;
  for (const auto& [split, paired] : schedule.order) {
    const float addend = paired ? partial_sum(split) + partial_sum(*paired) : partial_sum(split);
    total += addend;
    if (trace != nullptr) trace->additions.push_back({addend, total});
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
