// Attention's bits: against the second model, on every backend, and in any number of bands.
#include <cfenv>

#include "support/attending.h"
#include "support/parabolas.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

using enum AttentionKernel;

struct BuildCase {
  AttentionKernel kernel;
  Format format;
  const char* preset;
};

std::vector<BuildCase> build_cases() {
  return {{torch, Format::bf16, "hopper"},    {torch, Format::fp16, "ampere"},
          {fa2, Format::bf16, "ada"},         {fa2, Format::fp16, "blackwell_native"},
          {fa3, Format::bf16, "hopper"},      {fa3, Format::fp16, "hopper"},
          {fa3, Format::e4m3, "hopper"},      {fa3_vllm, Format::bf16, "hopper"},
          {fa3_vllm, Format::fp16, "hopper"}, {fa3_vllm, Format::e4m3, "hopper"}};
}

std::string describe(const AttentionPlan& plan) {
  const AttentionProblem& problem = plan.problem();
  std::ostringstream text;
  text << name(plan.kernel()) << " " << name(problem.format) << ": " << problem.batch << " x "
       << problem.heads << " / " << problem.kv_heads << " heads, " << problem.queries << " x "
       << problem.keys << " x " << problem.size << ", window " << plan.window().left << ","
       << plan.window().right << ", blocks of " << plan.key_block() << ", S " << plan.splits()
       << ", scale " << plan.scale();
  return text.str();
}

Codes rows_of(const Matrix& matrix, std::int64_t first, std::int64_t count) {
  Codes codes;
  for (std::int64_t row = first; row < first + count; ++row)
    std::ranges::copy(row_codes(matrix, row), std::back_inserter(codes));
  return codes;
}

/// The model gets the mask as the call states it, and not as the plan has it.
void require_models_row(const PlannedAttention& planned, const AttentionOptions& options,
                        const AttentionOperands& operands, const Attended& found,
                        std::int64_t row) {
  const AttentionPlan& plan = planned.plan;
  const AttentionProblem& problem = plan.problem();
  const std::int64_t query = row % problem.queries;
  const std::int64_t head = row / problem.queries;
  const std::int64_t kv_head = head / problem.group();
  const auto descale = [&](const std::vector<float>& all) {
    return all.empty() ? 1 : all[kv_head % all.size()];
  };
  const model::Attention call{std::string(name(plan.kernel())),
                              planned.preset,
                              named(problem.format),
                              static_cast<int>(problem.queries),
                              static_cast<int>(problem.keys),
                              static_cast<int>(problem.size),
                              static_cast<int>(options.window.left),
                              options.causal ? 0 : static_cast<int>(options.window.right),
                              plan.scale(),
                              plan.key_block(),
                              plan.splits(),
                              descale(operands.q_descale),
                              descale(operands.k_descale),
                              descale(operands.v_descale)};
  const std::int64_t first =
      (query * problem.group() + head % problem.group()) / plan.tile_rows() * plan.tile_rows();
  const model::AttentionRow expected =
      model::attend(parabolas(), call, static_cast<int>(query), row_codes(operands.q, row),
                    rows_of(operands.k, kv_head * problem.keys, problem.keys),
                    rows_of(operands.v, kv_head * problem.keys, problem.keys),
                    static_cast<int>(first / problem.group()),
                    static_cast<int>((first + plan.tile_rows() - 1) / problem.group()));
  INFO("row " << row);
  const auto out = found.out.begin() + row * problem.size;
  require_same_bits(Attended{{out, out + problem.size}, {found.lse[row]}},
                    {expected.out, {expected.lse}});
}

void draw_mask(Dice& dice, const AttentionProblem& problem, AttentionOptions& options) {
  const auto side = [&] { return dice.between(0, static_cast<int>(problem.keys) / 2); };
  options.causal = dice.one_in(2);
  if (problem.keys > 1 && dice.one_in(3)) options.window = {side(), dice.one_in(2) ? 0 : side()};
}

void draw_descales(Dice& dice, const AttentionProblem& problem, AttentionOperands& operands) {
  for (auto* descales : {&operands.q_descale, &operands.k_descale, &operands.v_descale}) {
    if (!is_fp8(problem.format)) return;
    descales->resize(
        dice.pick<std::int64_t>({0, 1, problem.kv_heads, problem.batch * problem.kv_heads}));
    for (float& each : *descales) each = static_cast<float>(dice.between(1, 999)) / 500;
  }
}

/// Runs the workers one after another, the first last.
void backward(int count, const std::function<void(int)>& work) {
  for (int worker = count - 1; worker >= 0; --worker) work(worker);
}

}  // namespace

TEST_CASE("attention agrees with the second model around each block's edge") {
  Dice dice(21);
  int round = 0;
  for (const auto& [kernel, format, preset] : build_cases()) {
    for (const int size : {32, 64, 96, 128, 192, 256}) {
      for (const int past_edge : {-1, 0, 1}) {
        if (++round % (sample_step() | 1) != 0) continue;
        AttentionProblem problem{2,      dice.pick<int>({1, 3, 70}), 300, size,
                                 format, dice.between(1, 2)};
        AttentionOptions options{
            .preset = preset, .kernel = kernel, .splits = dice.pick<int>({1, 1, 2, 3})};
        draw_mask(dice, {.keys = 60}, options);
        if (dice.one_in(3)) options.scale = 2.5F;
        const int block = plan_attention(problem, options).plan.key_block();
        problem.keys = (size > 128 ? 1 : dice.between(1, 2)) * block + past_edge;
        const PlannedAttention planned = plan_attention(problem, options);
        AttentionOperands operands = bell_operands(dice, problem);
        draw_descales(dice, problem, operands);
        INFO(describe(planned.plan));
        const Attended found = attend(planned.plan, operands);
        require_models_row(planned, options, operands, found, problem.rows() - 1);
        require_models_row(planned, options, operands, found, dice.word() % problem.rows());
      }
    }
  }
}

TEST_CASE("attention agrees with the second model in many splits, tiles and heads") {
  Dice dice(22);
  for (int round = 0; round < 200 / sample_step(); ++round) {
    const auto [kernel, format, preset] = dice.pick(build_cases());
    AttentionProblem problem{.queries = dice.pick<int>({1, 2, 65, 200}),
                             .keys = dice.between(1, 400),
                             .size = dice.pick<int>({16, 16, 48, 80}),
                             .format = format,
                             .kv_heads = dice.between(1, 2),
                             .batch = dice.between(1, 2)};
    problem.heads = problem.kv_heads * dice.between(1, 3);
    AttentionOptions options{.preset = preset,
                             .kernel = kernel,
                             .key_block = 8 * dice.between(1, 5),
                             .splits = dice.pick<int>({1, 2, 5, 9, 17, 33, 50})};
    draw_mask(dice, problem, options);
    const PlannedAttention planned = plan_attention(problem, options);
    AttentionOperands operands = bell_operands(dice, problem);
    draw_descales(dice, problem, operands);
    INFO(describe(planned.plan));
    require_models_row(planned, options, operands, attend(planned.plan, operands),
                       dice.word() % problem.rows());
  }
}

TEST_CASE("every backend gives the bits of attention's reference") {
  Dice dice(23);
  for (int round = 0; round < 380 / sample_step(); ++round) {
    const auto [kernel, format, preset] = dice.pick(build_cases());
    const bool is_third = kernel == fa3 || kernel == fa3_vllm;
    const AttentionProblem problem{2,
                                   dice.between(1, 9),
                                   dice.one_in(8) ? dice.between(500, 700) : dice.between(0, 150),
                                   is_third ? 16 * dice.between(1, 3) : dice.between(1, 40),
                                   format,
                                   dice.between(1, 2)};
    AttentionOptions options{.preset = dice.one_in(6) ? "block=12,term=20,result=17" : preset,
                             .kernel = kernel,
                             .scale = dice.pick<float>({0.2F, 0.2F, 3, 1e-20F}),
                             .key_block = dice.pick<int>({8, 24, 64, 136, 176}),
                             .splits = dice.pick<int>({1, 1, 3})};
    if (round % 5 == 1) {
      options.preset = is_fp8(format)
                           ? "rdna4"
                           : dice.pick<std::string>({"cdna1", "cdna2", "cdna3", "rdna3", "rdna4"});
    }
    draw_mask(dice, problem, options);
    AttentionOperands operands = bell_operands(dice, problem);
    draw_descales(dice, problem, operands);
    // Tiny and huge values take the kernels' other paths, and meet the flushes.
    for (Matrix* operand : {&operands.k, &operands.v}) {
      if (dice.one_in(3) && (operand == &operands.v || format != Format::bf16))
        *operand = dice.matrix(format, operand->rows, operand->columns);
      if (dice.one_in(4)) *operand = column_major(*operand);
    }
    if (dice.one_in(4)) operands.q = column_major(operands.q);
    const AttentionPlan plan = plan_attention(problem, options).plan;
    INFO(describe(plan));
    std::optional<Attended> expected;
    try {
      expected = attend(plan, operands, {"reference"});
    } catch (const UnsupportedFeatureError& error) {
      REQUIRE_THAT(error.what(), Contains("overflows"));
    }
    for (const std::string& backend : usable_backends()) {
      INFO(backend);
      if (!expected) {
        REQUIRE_THROWS_AS(attend(plan, operands, {backend}), UnsupportedFeatureError);
      } else if (backend != "reference") {
        require_same_bits(attend(plan, operands, {backend}), *expected);
      }
    }
  }
}

TEST_CASE("subnormal values of V are flushed only under fast math") {
  const AttentionProblem problem{1, 1, 1, 8};
  const Matrix zeros = matrix_of(Format::bf16, 1, 8, Codes(8, 0));
  const AttentionOperands operands{zeros, zeros, matrix_of(Format::bf16, 1, 8, Codes(8, 0x8001))};
  CHECK(attend(plan_attention(problem, {.kernel = torch}).plan, operands).out == Codes(8, 0x8001));
  CHECK(attend(plan_attention(problem, {.kernel = fa2}).plan, operands).out == Codes(8, 0x8000));
}

TEST_CASE("attention has the same bits for any workers and any rounding mode of the caller's") {
  Dice dice(24);
  const AttentionProblem problem{6, 200 / sample_step(), 330, 64, Format::bf16, 2};
  const AttentionOperands operands = bell_operands(dice, problem);
  const AttentionPlan plan =
      plan_attention(problem, {.kernel = fa3_vllm, .causal = true, .window = {90, 0}, .splits = 2})
          .plan;
  const Attended expected = attend(plan, operands);
  double last = 0;
  const Progress note = [&](double fraction) { return (last = fraction) <= 1; };
  require_same_bits(attend(plan, operands, {.progress = note}), expected);
  CHECK(last == 1);
  for (const int workers : {2, 7})
    require_same_bits(attend(plan, operands, {"auto", workers, backward}), expected);
  CHECK_THROWS_AS(attend(plan, operands, {.progress = [](double) { return false; }}),
                  CancelledError);
#ifdef FE_UPWARD
  std::fesetround(FE_UPWARD);
  const Attended upward = attend(plan, operands);
  std::fesetround(FE_TONEAREST);
  require_same_bits(upward, expected);
#endif
}

TEST_CASE("a row without keys is zero, and attention may be empty") {
  Dice dice(25);
  for (const AttentionKernel kernel : {torch, fa3}) {
    for (const int splits : {1, 2}) {
      const AttentionProblem problem{1, 3, 1, 8};
      const AttentionOperands operands = bell_operands(dice, problem);
      const Attended found =
          attend(plan_attention(problem, {.kernel = kernel, .causal = true, .splits = splits}).plan,
                 operands);
      CHECK(Codes(found.out.begin(), found.out.begin() + 16) == Codes(16, 0));
      CHECK(Codes(found.out.begin() + 16, found.out.end()) == all_codes(operands.v));
      CHECK(found.lse[0] == bits(kernel == torch ? HUGE_VALF : -HUGE_VALF));
    }
  }
  const AttentionProblem keyless{1, 1, 0, 8};
  CHECK(attend(plan_attention(keyless, {.kernel = fa3}).plan, bell_operands(dice, keyless)).lse ==
        Codes{bits(HUGE_VALF)});
  for (const AttentionProblem& problem :
       {AttentionProblem{2, 0, 5, 8}, {2, 3, 5, 8, Format::bf16, 2, 0}})
    CHECK(attend(plan_attention(problem, {.sms = 132}).plan, bell_operands(dice, problem))
              .out.empty());
}

TEST_CASE("attention refuses operands that it does not model, by name") {
  Dice dice(26);
  const AttentionProblem problem{2, 3, 5, 16};
  const AttentionPlan plan = plan_attention(problem, {.kernel = fa2, .scale = 1}).plan;
  const AttentionOperands good = bell_operands(dice, problem);
  const auto with = [&](Matrix AttentionOperands::* which, std::uint32_t code,
                        AttentionOperands all) {
    Codes codes = all_codes(all.*which);
    codes.back() = code;
    all.*which = matrix_of(Format::bf16, (all.*which).rows, 16, codes);
    return all;
  };
  const auto unsupported = [&](const AttentionOperands& operands) {
    return refusal<UnsupportedFeatureError>([&] { attend(plan, operands); });
  };
  CHECK_THAT(unsupported(with(&AttentionOperands::q, 0xFFC0, good)),
             Contains("Q has NaN in batch 0, head 1, token 2, column 15"));
  CHECK_THAT(unsupported(with(&AttentionOperands::k, 0xFF80, good)), Contains("K has Inf"));
  CHECK_THAT(unsupported(with(&AttentionOperands::v, 0x7F80, good)), Contains("non-finite"));
  CHECK_THAT(unsupported(with(&AttentionOperands::k, 0x7F00, good)), Contains("could overflow"));
  const Matrix zeros = matrix_of(Format::bf16, 6, 16, Codes(96, 0));
  CHECK_THAT(unsupported({zeros, good.k, matrix_of(Format::bf16, 10, 16, Codes(160, 0x7F00))}),
             Contains("a sum overflows in query 0"));

  const auto invalid = [&](const AttentionOperands& operands) {
    return refusal([&] { attend(plan, operands); });
  };
  CHECK_THAT(invalid({good.q, good.q, good.v}), Contains("K must be"));
  CHECK_THAT(invalid({good.q, good.k, good.v, {2}}), Contains("only with FP8"));
  CHECK_THAT(refusal([&] { run_attention(plan, good, {}, {}); }), Contains("needs 192 and 6"));
  CHECK_THAT(refusal<BackendUnavailableError>([&] { attend(plan, good, {"cuda"}); }),
             Contains("no CUDA kernel"));

  const AttentionProblem narrow{2, 3, 5, 16, Format::e4m3};
  AttentionOperands operands = bell_operands(dice, narrow);
  const auto run_narrow = [&] { attend(plan_attention(narrow, {.kernel = fa3}).plan, operands); };
  operands.v_descale = {1, 2, 3};
  CHECK_THAT(refusal(run_narrow), Contains("V has 3 descales"));
  operands.v_descale = {1, -2};
  CHECK_THAT(refusal(run_narrow), Contains("above 0"));
}
