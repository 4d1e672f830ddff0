#include "kernel/reference.h"

#include <algorithm>

#include "numerics/chain.h"
#include "numerics/merge.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

class ReferenceOutput {
 public:
  ReferenceOutput(const Gemm& gemm, std::int64_t row, std::int64_t column, OutputTrace* trace)
      : gemm_(gemm),
        schedule_(gemm.plan->schedule()),
        recipe_(info(gemm.plan->inputs().recipe)),
        chain_(gemm.plan->unit(), gemm.a.format, gemm.b.format, schedule_.accumulator),
        row_(row),
        column_(column),
        trace_(trace) {}

  float accumulator() {
    float total = 0;
    float addend = 0;
    float paired = 0;
    merge_splits(
        schedule_, {&total, &addend, &paired},
        [&](int split, float* sum) { *sum = partial_sum(split); },
        [](float* sum, const float* term) { *sum += *term; },
        [](float* sum, Format format) {
          *sum = static_cast<float>(decode(encode(*sum, format), format));
        },
        [&](const float* added) {
          if (trace_ != nullptr) trace_->additions.push_back({*added, total});
        });
    return total;
  }

 private:
  float run_chain(const Split& split, std::int64_t begin, std::int64_t end, float c) {
    chain_.start(bits_of(c));  // An fp16 accumulator starts from +0.
    Number scale{1};
    const std::int64_t remainder = schedule_.remainder_of(split);
    for (std::int64_t i = begin; i < end; ++i) {
      if (i == remainder) chain_.finish();
      const std::int64_t stored = schedule_.k_of(split, i);
      const std::int64_t k = gemm_.k_of_stored(row_, stored);
      if (recipe_.stage == ScaleStage::product) {
        scale = scale_product(gemm_.block_scale_code(Side::a, row_, k),
                              gemm_.block_scale_code(Side::b, column_, k), recipe_.scale_format);
      }
      chain_.push(gemm_.a.code(row_, stored), gemm_.code(Side::b, column_, k).value_or(0), scale);
    }
    const std::uint32_t code = chain_.finish();
    return schedule_.accumulator == Format::fp32
               ? float_of(code)
               : static_cast<float>(decode(code, schedule_.accumulator));
  }

  float partial_sum(std::size_t index) {
    const Split& split = schedule_.splits[index];
    const bool fast = schedule_.chunk == 0;
    const std::int64_t chunk = fast ? split.size : schedule_.chunk;
    // With a starting accumulator, there is one split.
    float sum = gemm_.start(row_, column_);
    for (std::int64_t begin = 0; begin < split.size; begin += chunk) {
      const std::int64_t end = std::min(begin + chunk, split.size);
      const float result = run_chain(split, begin, end, fast ? sum : 0);
      if (recipe_.stage == ScaleStage::chain) {
        sum = add_scaled_chain(sum, result, gemm_.block_scale(Side::a, row_, begin),
                               gemm_.block_scale(Side::b, column_, begin),
                               recipe_.recipe == Recipe::blockwise_cutlass);
      } else {
        sum = fast ? result : sum + result;
      }
      if (trace_ != nullptr)
        trace_->splits[index].chains.push_back({begin, end - begin, result, sum});
    }
    if (trace_ != nullptr) trace_->splits[index].partial = sum;
    return sum;
  }

  const Gemm& gemm_;
  const Schedule& schedule_;
  const RecipeInfo& recipe_;
  Chain chain_;
  std::int64_t row_;
  std::int64_t column_;
  OutputTrace* trace_;
};

}  // namespace

float reference_accumulator(const Gemm& gemm, std::int64_t row, std::int64_t column,
                            OutputTrace* trace) {
  return ReferenceOutput(gemm, row, column, trace).accumulator();
}

float scaled_output(const Gemm& gemm, std::int64_t row, std::int64_t column, float accumulator) {
  return scale_accumulator(accumulator, gemm.line_scale(Side::a, row),
                           gemm.line_scale(Side::b, column), gemm.bias(column), gemm.epilogue());
}

std::uint32_t reference_output(const Gemm& gemm, std::int64_t row, std::int64_t column) {
  return output_code(scaled_output(gemm, row, column, reference_accumulator(gemm, row, column)),
                     gemm.epilogue());
}

void run_reference_tile(const Gemm& gemm, const Tile& tile, const Heartbeat& heartbeat) {
  const int bytes = info(gemm.plan->epilogue().format).bytes;
  for (std::int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
    for (std::int64_t column = tile.column; column < tile.column + tile.columns; ++column) {
      store_code(gemm.output_at(row, column), 0, bytes, reference_output(gemm, row, column));
      heartbeat(gemm.a.columns);
    }
  }
}

}  // namespace mmaemu::detail
