// Attention's errors by stage, its trace, and identifying its outputs.
#include "mmaemu/attention_analysis.h"

#include "files/tensors.h"
#include "support/attending.h"

using namespace mmaemu;
using namespace testing;
using enum AttentionKernel;

namespace {

Matrix filled(Format format, std::int64_t rows, std::int64_t columns, double value) {
  return matrix_of(format, rows, columns, Codes(rows * columns, encode(value, format)));
}

Matrix output_of(const AttentionProblem& problem, const AttentionOptions& options,
                 const AttentionOperands& operands) {
  return matrix_of(problem.out_format(), problem.rows(), problem.size,
                   attend(plan_attention(problem, options).plan, operands).out);
}

}  // namespace

TEST_CASE("one FP8 chain stops growing at 2^14 equal keys, and two levels do not") {
  const AttentionProblem problem{1, 1, 1 << 16, 16, Format::e4m3};
  const AttentionOperands operands{filled(Format::e4m3, 1, 16, 0),
                                   filled(Format::e4m3, 1 << 16, 16, 0),
                                   filled(Format::e4m3, 1 << 16, 16, 1)};
  const AttentionPlan upstream = plan_attention(problem, {.kernel = fa3}).plan;
  const AttentionTrace trace = trace_attention(upstream, operands, 0, 3);
  CHECK(trace.blocks.size() == 410);
  CHECK(trace.blocks.front().first_key == 409 * 160);
  CHECK(trace.blocks.front().keys == 96);
  CHECK(trace.blocks.back().sum == 0x1p24F);
  CHECK(trace.blocks.back().exact == 0x1p24);
  CHECK(trace.blocks.back().accumulator == 0x1p22F);
  CHECK(trace.blocks.back().error == 0.75);
  CHECK(trace.value == 0.25);
  CHECK(trace.exact == 1);
  const AttentionErrors errors = attention_errors(upstream, operands);
  CHECK(errors.accumulating == 0.75);
  CHECK(errors.total == 0.75);
  CHECK(errors.quantizing + errors.scoring + errors.softmax + errors.rounding + errors.casting ==
        0);
  CHECK(attention_errors(plan_attention(problem, {.kernel = fa3_vllm}).plan, operands).total == 0);
  CHECK_THAT(refusal([&] { trace_attention(upstream, operands, 1); }),
             Catch::Contains("no [1, 0]"));
}

TEST_CASE("each stage of attention has the error of its own rounding") {
  Dice dice(28);
  const AttentionProblem problem{2, 4, 700, 32, Format::e4m3};
  std::vector<Operand> converted;
  for (const std::int64_t rows : {8, 1400, 1400}) {
    converted.push_back(to_operand(detail::tensor_of(dice.bell(Format::fp32, rows, 32)),
                                   {.conversion = Conversion::quantize}));
  }
  const auto scale_of = [&](int i) { return std::vector{converted[i].scale.value_or(0)}; };
  const AttentionOperands operands{converted[0].codes, converted[1].codes, converted[2].codes,
                                   scale_of(0),        scale_of(1),        scale_of(2)};
  for (const int splits : {1, 3}) {
    const AttentionPlan plan =
        plan_attention(problem, {.kernel = fa3, .causal = true, .splits = splits}).plan;
    const AttentionErrors errors = attention_errors(plan, operands, converted);
    // Each is within a few binades below the last place of its format.
    const auto is_of_bits = [](double error, int bits) {
      return error > std::ldexp(1, -bits - 4) && error < std::ldexp(1, -bits);
    };
    CHECK(errors.rows == 8);
    CHECK(is_of_bits(errors.quantizing, 3));
    CHECK(is_of_bits(errors.scoring, 11));
    CHECK(is_of_bits(errors.softmax, 19));
    CHECK(is_of_bits(errors.rounding, 3));
    CHECK(is_of_bits(errors.accumulating, 9));
    CHECK(is_of_bits(errors.casting, 7));
    CHECK(errors.total > errors.quantizing);
    CHECK(attention_errors(plan, operands).quantizing == 0);
    const AttentionTrace trace = trace_attention(plan, operands, 5, 7);
    const Attended found = attend(plan, operands);
    CHECK(encode(trace.value, Format::bf16) == found.out[5 * 32 + 7]);
    CHECK(bits(trace.lse) == found.lse[5]);
  }
}

TEST_CASE("identify finds the build, key block and splits of attention") {
  Dice dice(29);
  const std::vector<std::pair<Format, AttentionOptions>> planted{
      {Format::bf16, {.kernel = torch, .splits = 3}},
      {Format::fp16, {.preset = "ampere", .kernel = fa2, .key_block = 32, .splits = 1}},
      {Format::bf16, {.kernel = fa3, .paged = true, .splits = 2}},
      {Format::e4m3, {.kernel = fa3, .splits = 1}},
      {Format::e4m3, {.kernel = fa3_vllm, .splits = 3}}};
  for (std::size_t i = 0; i < planted.size(); i += sample_step()) {
    const auto& [format, options] = planted[i];
    const AttentionProblem problem{2, 9, 700, 80, format, 1};
    const AttentionOperands operands = bell_operands(dice, problem);
    const PlannedAttention planned = plan_attention(problem, options);
    const Matrix out = output_of(problem, options, operands);
    const AttentionIdentification result = identify_attention(problem, {}, operands, out);
    INFO(i);
    REQUIRE(result.verdict == Verdict::exact);
    int planted_ones = 0;
    for (const auto& [kernel, preset, key_block, splits] : result.matches) {
      CHECK(key_block == planned.plan.key_block());
      CHECK(splits == planned.plan.splits());
      const AttentionOptions again{
          .preset = preset, .kernel = kernel, .key_block = key_block, .splits = splits};
      require_same_bits(all_codes(output_of(problem, again, operands)), all_codes(out));
      planted_ones += kernel == options.kernel && preset == planned.preset ? 1 : 0;
    }
    CHECK(planted_ones == 1);
  }
}

TEST_CASE("identify tells another order of attention from a fault") {
  Dice dice(30);
  const AttentionProblem problem{2, 40, 300, 32};
  const AttentionOperands operands = bell_operands(dice, problem);
  const AttentionOptions contract{.gpu = "h200", .kernel = fa2, .causal = true, .splits = 1};
  const auto judged = [&](const Matrix& out) {
    return identify_attention(problem, contract, operands, out);
  };
  const auto output_with = [&](auto change) {
    AttentionOptions options = contract;
    change(options);
    return output_of(problem, options, operands);
  };
  const AttentionIdentification other = judged(output_with([](auto& each) { each.key_block = 8; }));
  CHECK(other.verdict == Verdict::plausible);
  CHECK(other.mismatches > 0);
  const auto cause_with = [&](auto change) {
    const AttentionIdentification result = judged(output_with(change));
    CHECK(result.verdict == Verdict::wrong);
    return result.cause;
  };
  CHECK_THAT(cause_with([](auto& each) { each.causal = false; }),
             Catch::Contains("keys 0 to 299,"));
  CHECK_THAT(cause_with([](auto& each) { each.scale = 0.25F; }),
             Catch::Contains("about 0.25, not 0.177"));
  CHECK_THAT(cause_with([](auto& each) { each.window = {250, 0}; }),
             Catch::Contains("the mask leaves 0 to"));
  CHECK(judged(output_with([](auto& each) { each.scale = 0.179F; })).verdict == Verdict::wrong);
  const auto swapped = [](const Matrix& matrix) {
    Codes codes = all_codes(matrix);
    std::rotate(codes.begin(), codes.begin() + std::ssize(codes) / 2, codes.end());
    return matrix_of(matrix.format, matrix.rows, matrix.columns, codes);
  };
  CHECK_THAT(
      judged(output_of(problem, contract, {operands.q, swapped(operands.k), swapped(operands.v)}))
          .cause,
      Catch::Contains("of K and V, where its own is"));

  const Codes right = all_codes(output_of(problem, contract, operands));
  for (const std::uint32_t code : {0x7FC0U, 0x7F80U, 0x3F80U}) {
    Codes codes = right;
    codes[43 * 32 + 5] = code;
    const AttentionIdentification spoilt = judged(matrix_of(Format::bf16, 80, 32, codes));
    CHECK(spoilt.verdict == Verdict::wrong);
    CHECK(spoilt.mismatches == 1);
    CHECK(spoilt.worst_row == 43);
    CHECK(spoilt.cause == (code == 0x3F80 ? "" : "it has NaN or Inf"));
  }
  CHECK_THAT(refusal([&] { judged(operands.k); }), Catch::Contains("the output"));
}

TEST_CASE("a right kernel is plausible however peaked its softmax is") {
  Dice dice(31);
  for (int round = 0; round < 24; round += sample_step()) {
    const Format format =
        dice.pick<Format>({Format::e4m3, Format::e4m3, Format::fp16, Format::bf16});
    const AttentionProblem problem{2, 128, 128, dice.pick<int>({16, 64}), format};
    const AttentionOperands operands = bell_operands(dice, problem);
    const AttentionOptions contract{.kernel = fa3,
                                    .causal = true,
                                    .scale = dice.pick<float>({0.1F, 0.5F, 1, 4}),
                                    .key_block = 128,
                                    .splits = 1};
    AttentionOptions other = contract;
    other.key_block = 8;
    INFO(round);
    CHECK(identify_attention(problem, contract, operands, output_of(problem, other, operands))
              .verdict <= Verdict::plausible);
  }
}

TEST_CASE("an output that errs as much as a collapsed chain is inconclusive") {
  const AttentionProblem problem{1, 1, 18000, 16, Format::e4m3};
  const AttentionOperands operands{filled(Format::e4m3, 1, 16, 0),
                                   filled(Format::e4m3, 18000, 16, 0),
                                   filled(Format::e4m3, 18000, 16, 1)};
  const auto verdict_of = [&](double value, AttentionKernel kernel) {
    return identify_attention(problem, {.kernel = kernel, .key_block = 160, .splits = 1}, operands,
                              filled(Format::bf16, 1, 16, value))
        .verdict;
  };
  CHECK(verdict_of(0.92, fa3) == Verdict::inconclusive);
  CHECK(verdict_of(0.92, fa3_vllm) == Verdict::wrong);
  CHECK(verdict_of(1, fa3) == Verdict::plausible);
}
