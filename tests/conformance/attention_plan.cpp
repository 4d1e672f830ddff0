// What attention's planner chooses and refuses.
#include "mmaemu/attention.h"
#include "support/attention_model.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;
using enum AttentionKernel;

TEST_CASE("each build has the key blocks of the second model") {
  for (const AttentionKernel kernel : {torch, fa2, fa3, fa3_vllm}) {
    const bool is_third = kernel == fa3 || kernel == fa3_vllm;
    for (const int size : {32, 64, 80, 96, 128, 160, 192, 256}) {
      for (int facts = 0; facts < 64; ++facts) {
        const auto [causal, windowed, paged, split, is_short, is_other] =
            std::array{(facts & 1) != 0, (facts & 2) != 0,  (facts & 4) != 0,
                       (facts & 8) != 0, (facts & 16) != 0, (facts & 32) != 0};
        if (paged && kernel == torch) continue;
        const Format format = is_third && is_other ? Format::e4m3 : Format::bf16;
        const int capability = !is_third && is_other ? 86 : 90;
        const AttentionProblem problem{4, is_short ? 16 : 17, 1000, size, format, 1};
        const AttentionOptions options{.gpu = "sm_" + std::to_string(capability),
                                       .kernel = kernel,
                                       .causal = causal,
                                       .window = {windowed ? 100 : -1, -1},
                                       .paged = paged,
                                       .splits = split ? 2 : 1};
        INFO(name(kernel) << ", size " << size << ", facts " << facts);
        // vLLM's launcher takes its kernel for few rows only at these very sizes.
        const int rows = is_short && (size == 64 || size == 128) ? 64 : 68;
        REQUIRE(plan_attention(problem, options).plan.key_block() ==
                model::key_block_of(std::string(name(kernel)), named(format), size, capability,
                                    causal, windowed, paged, split, rows));
      }
    }
  }
}

TEST_CASE("the rule for splits is that of the second model") {
  Dice dice(27);
  int split = 0;
  for (int round = 0; round < 3000 / sample_step(); ++round) {
    const int kv_heads = dice.between(1, 8);
    const int heads = kv_heads * dice.pick<int>({1, 4, 80});
    const int queries = dice.pick<int>({1, 1, 2, 64, 65, 300});
    const int keys = dice.between(2, dice.pick<int>({600, 5000, 100000}));
    const int size = dice.pick<int>({64, 128, 256});
    const int batch = dice.between(1, 3);
    const int sms = dice.pick<int>({24, 108, 114, 132});
    const bool is_windowed = dice.one_in(4);
    const PlannedAttention planned =
        plan_attention({heads, queries, keys, size, Format::bf16, kv_heads, batch},
                       {.causal = true, .window = {is_windowed ? 1 : -1, -1}, .sms = sms});
    REQUIRE(planned.splits_source == SplitsSource::rule);
    REQUIRE(planned.plan.splits() ==
            model::splits_of(batch, heads, kv_heads, queries, keys, size, is_windowed, sms));
    split += planned.plan.splits() > 1 ? 1 : 0;
  }
  CHECK(split > 500 / sample_step());
}

TEST_CASE("a GPU's name gives its SMs only where it fixes them") {
  const AttentionProblem decoding{8, 1, 8000, 128};
  const auto sms_of = [&](const char* gpu) { return plan_attention(decoding, {.gpu = gpu}).sms; };
  CHECK(sms_of("NVIDIA A100-SXM4-80GB") == 108);
  CHECK(sms_of("NVIDIA H100 80GB HBM3") == 132);
  CHECK(sms_of("h100-pcie") == 114);
  CHECK(sms_of("4060 Ti") == 34);
  CHECK(plan_attention(decoding, {.profile = "ada"}).sms == 24);
  CHECK(plan_attention(decoding, {.gpu = "a100", .sms = 14}).sms == 14);
  for (const char* vague : {"h100", "sm_90", "RTX 4090 Laptop GPU", "A100-SXM4-40GB MIG 1g.5gb"}) {
    const PlannedAttention planned = plan_attention(decoding, {.gpu = vague});
    CHECK(planned.plan.splits() == 1);
    CHECK(planned.warnings.back().kind == WarningKind::assumed_split);
    CHECK_THAT(refusal<SplitKUnknownError>(
                   [&] { plan_attention(decoding, {.gpu = vague, .strict = true}); }),
               Contains("sms"));
  }
  // No GPU would split so many queries.
  CHECK(plan_attention({32, 4096, 4096, 128}, {.strict = true}).splits_source ==
        SplitsSource::assumed);
}

TEST_CASE("a preset stands for its first GPU's key blocks") {
  const auto block_of = [](const char* preset) {
    return plan_attention({1, 99, 99, 128}, {.preset = preset}).plan.key_block();
  };
  CHECK(block_of("ampere") == 64);
  CHECK(block_of("ada") == 32);
  CHECK(block_of("block=8,term=24,result=23") == 64);
}

TEST_CASE("the sweep over contexts has the splits and key blocks of each call") {
  const auto [gpu, kernel] = GENERATE(table<const char*, AttentionKernel>(
      {{"a100", torch}, {"rtx4090", fa2}, {"h200", fa3}, {"h200", fa3_vllm}}));
  for (const KeyWindow& window : {KeyWindow{}, KeyWindow{700, -1}}) {
    const AttentionOptions options{.gpu = gpu, .kernel = kernel, .causal = true, .window = window};
    AttentionProblem problem{8, 1, 1100, 128, Format::bf16, 2};
    std::int64_t next = 1;
    bool differs = false;
    for (const ContextRange& range : splits_by_context(problem, options)) {
      REQUIRE(range.from == next);
      for (; next <= range.to; ++next) {
        problem.keys = problem.queries = next;
        const AttentionPlan prefill = plan_attention(problem, options).plan;
        problem.queries = 1;
        const AttentionPlan decoding = plan_attention(problem, options).plan;
        REQUIRE(std::array{decoding.splits(), prefill.splits(), decoding.key_block(),
                           prefill.key_block()} == std::array{range.decoding, range.prefill,
                                                              range.decoding_key_block,
                                                              range.prefill_key_block});
      }
      differs = differs || range.differ;
    }
    CHECK(next == 1101);
    CHECK(differs);
  }
}

TEST_CASE("only a build that a GPU runs has evidence") {
  const auto evidence = [](const AttentionOptions& options) {
    return plan_attention({1, 9, 9, 64, Format::fp16}, options).evidence;
  };
  CHECK_THAT(evidence({.preset = "ada"}), Contains("machine code"));
  for (const AttentionOptions& options : {AttentionOptions{.preset = "volta"},
                                          {.preset = "block=8,term=24,result=23"},
                                          {.preset = "ada", .kernel = fa3},
                                          {.key_block = 8}})
    CHECK_THAT(evidence(options), Catch::StartsWith("none"));
}

TEST_CASE("attention's planner refuses by name") {
  const auto unsupported = [](const AttentionProblem& problem, const AttentionOptions& options) {
    return refusal<UnsupportedFeatureError>([&] { plan_attention(problem, options); });
  };
  const AttentionProblem usual{4, 9, 9, 64};
  CHECK_THAT(unsupported({1, 9, 9, 64, Format::e4m3}, {}),
             Contains("bf16 and fp16, not e4m3") && Contains("fa3"));
  CHECK_THAT(unsupported({1, 9, 9, 64, Format::e5m2}, {.kernel = fa3}), Contains("not e5m2"));
  CHECK_THAT(unsupported({1, 9, 9, 264}, {}), Contains("no head size of 264"));
  CHECK_THAT(unsupported({1, 9, 9, 72, Format::e4m3}, {.kernel = fa3}),
             Contains("multiples of 16"));
  CHECK_THAT(unsupported(usual, {.gpu = "t4"}), Contains("sm_80 and later"));
  CHECK_THAT(unsupported(usual, {.gpu = "b200", .kernel = fa3}), Contains("sm_90 alone"));
  CHECK_THAT(unsupported(usual, {.preset = "volta"}), Contains("bf16"));
  CHECK_THAT(unsupported(usual, {.paged = true}), Contains("paged"));

  const auto invalid = [](const AttentionProblem& problem, const AttentionOptions& options) {
    return refusal([&] { plan_attention(problem, options); });
  };
  CHECK_THAT(invalid({4, 9, 9, 64, Format::bf16, 3}, {}), Contains("a multiple of K's"));
  CHECK_THAT(invalid({1 << 20, 1 << 20, 9, 64}, {}), Contains("Q's rows"));
  CHECK_THAT(invalid({1, 9, 9, 0}, {}), Contains("head size"));
  CHECK_THAT(invalid(usual, {.window = {-2, 0}}), Contains("window"));
  CHECK_THAT(invalid(usual, {.key_block = 12}), Contains("multiple of 8"));
  CHECK_THAT(invalid(usual, {.splits = 129}), Contains("from 1 to 128"));
  CHECK_THAT(invalid(usual, {.sms = 0}), Contains("SMs"));
  CHECK_THAT(invalid(usual, {.gpu = "a100", .preset = "ada"}), Contains("only one"));
  for (const float scale : {0.0F, -1.0F, NAN, HUGE_VALF})
    CHECK_THAT(invalid(usual, {.scale = scale}), Contains("scale"));
}
