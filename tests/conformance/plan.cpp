#include "mmaemu/dot.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

CallPlan plan_of(const GemmOptions& options, Format format = Format::e4m3) {
  return plan_gemm({4, 4, 1000, format, format}, options);
}

std::vector<std::int64_t> sizes_of(const GemmOptions& options, Format format = Format::e4m3) {
  const CallPlan call = plan_of(options, format);
  std::vector<std::int64_t> sizes;
  for (const Split& split : call.plan.schedule().splits) sizes.push_back(split.size);
  return sizes;
}

}  // namespace

TEST_CASE("a call that names nothing runs at any shape: on hopper, slow, with no warning") {
  const CallPlan call = plan_of({});
  CHECK(call.preset == "hopper");
  CHECK(call.maturity == Maturity::validated);
  CHECK(call.split == SplitK{1, Scheme::none});
  CHECK(call.plan.schedule().chunk == 128);
  CHECK(call.warnings.empty());
}

TEST_CASE("splits own the tiles that their scheme gives them") {
  using Sizes = std::vector<std::int64_t>;
  CHECK(sizes_of({"ada", true, SplitK{3, Scheme::serial}}) == Sizes{360, 320, 320});
  CHECK(sizes_of({"hopper", true, SplitK{3, Scheme::contiguous}}) == Sizes{384, 384, 232});
  CHECK(sizes_of({"hopper", true, SplitK{5, Scheme::contiguous}}) == Sizes{256, 256, 256, 232, 0});
  CHECK(sizes_of({"hopper", true, SplitK{6, Scheme::contiguous}}, Format::bf16) ==
        Sizes{192, 192, 192, 192, 192, 40});
}

TEST_CASE("only what recordings back is free of warnings") {
  for (const Preset& preset : presets()) {
    for (const PresetMode& mode : preset.modes) {
      const Format format = mode.inputs[0];
      const bool is_fp8 = info(format).bytes == 1;
      const auto is_any = [&](const std::vector<std::string>& names) {
        return std::ranges::count(names, preset.name) != 0;
      };
      CAPTURE(preset.name, named(format));
      CHECK(plan_of({preset.name, true}, format).warnings.empty() ==
            (is_fp8 && is_any({"ada", "hopper"})));
      const Matrix one = row_of(format, {1});
      CHECK(
          dot(one, one, {}, {preset.name}).warnings.empty() ==
          (is_any({"ada", "hopper", "cdna3", "rdna3", "rdna4"}) ||
           (is_fp8 ? is_any({"sm90_mma_sync"}) : is_any({"volta", "ampere", "blackwell_native"}))));
    }
  }
  const Matrix fp8 = row_of(Format::e4m3, {1});
  CHECK(dot(fp8, fp8, {}, {"ada", Format::fp16}).warnings.empty());
  CHECK_THAT(dot(fp8, fp8, {}, {"hopper", Format::fp16}).warnings.at(0).message,
             Contains("fp16 accumulator"));
  CHECK(plan_of({"block=32,term=13,result=13", true}).warnings.size() == 1);
  CHECK(plan_of({"rubin", true, SplitK{2, Scheme::contiguous}}).warnings.back().kind ==
        WarningKind::unverified_split);
}

TEST_CASE("misleading names of Blackwell warn or are refused") {
  const CallPlan call = plan_of({"Blackwell", true});
  CHECK(call.preset == "b200_mma_sync");
  CHECK_THAT(call.warnings.at(0).message, Contains("neither sm_120 nor"));
  for (const char* preset : {"sm_120", "rtx_blackwell"}) {
    CHECK_THAT(refusal<UnknownNameError>([&] { parse_preset(preset); }),
               Contains("blackwell_native"));
  }
  CHECK_THAT(refusal<UnknownNameError>([] { parse_preset("h\x1b"); }),
             Contains("'h?'") && Contains("hopper"));
}

TEST_CASE("what a preset lacks is refused") {
  const auto lack = [](const GemmOptions& options, Format format = Format::e4m3) {
    return refusal<UnsupportedFeatureError>([&] { plan_of(options, format); });
  };
  CHECK_THAT(lack({"ampere"}), Contains("ampere cannot multiply e4m3 x e4m3"));
  CHECK_THAT(lack({"volta"}, Format::bf16), Contains("fp16 x fp16"));
  CHECK_THAT(lack({"hopper"}, Format::fp32), Contains("tf32"));
  CHECK_THAT(lack({"sm90_mma_sync"}), Contains("no slow accumulation") && Contains("`fast`"));
  CHECK_THAT(lack({"b200_mma_sync", true, SplitK{2, Scheme::contiguous}}), Contains("no split-K"));
  CHECK_THAT(lack({"hopper", true, SplitK{2, Scheme::serial}}), Contains("it has contiguous"));
  CHECK_THAT(lack({"block=4,term=9,result=9"}), Contains("no chunk"));
  CHECK_THROWS_AS(plan_gemm({1, 1, 1, Format::fp16, Format::bf16}, {}), UnsupportedFeatureError);
}

TEST_CASE("a combination that the hardware lacks is refused, with what would be valid") {
  const auto lack = [](const GemmOptions& options, Format format = Format::e4m3) {
    return refusal<UnsupportedFeatureError>(
        [&] { plan_gemm({8, 8, 128, format, format}, options); });
  };
  CHECK_THAT(lack({"hopper"}, Format::e2m1), Contains("blackwell_native"));
  CHECK_THAT(lack({.preset = "hopper", .recipe = Recipe::mx}),
             Contains("Blackwell and Rubin have"));
  CHECK_THAT(lack({.preset = "rubin", .recipe = Recipe::nvfp4}), Contains("e2m1 x e2m1"));
  CHECK_THAT(lack({.preset = "hopper", .recipe = Recipe::blockwise}, Format::bf16),
             Contains("formats of 8 bits"));
  CHECK_THAT(
      lack(
          {.preset = "hopper", .splitk = SplitK{2, Scheme::contiguous}, .recipe = Recipe::rowwise}),
      Contains("no split-K"));
  CHECK_THAT(lack({.preset = "hopper", .restart = 48}), Contains("blocks of 32"));
  CHECK_THAT(lack({.preset = "blackwell_native", .lookup_b = true}), Contains("only Rubin"));
  CHECK_THAT(lack({.preset = "rubin", .sparse_a = true, .lookup_b = true}), Contains("give one"));
  CHECK_THAT(lack({.preset = "volta", .sparse_a = true}, Format::fp16), Contains("ampere"));
}

TEST_CASE("scales select their recipe, and a wrong shape is told the right one") {
  const auto planned = [](const Extras& extras, Format format = Format::e4m3) {
    return plan_gemm({4, 300, 256, format, format}, {.preset = "rubin", .extras = extras});
  };
  const auto blocks = [](Format format, int columns, int b_rows = 300) {
    return Extras{.block_scales_a = Matrix{nullptr, format, 4, columns},
                  .block_scales_b = Matrix{nullptr, format, b_rows, columns}};
  };
  CHECK(planned(blocks(Format::fp32, 2, 3)).plan.inputs().recipe == Recipe::blockwise);
  CHECK(planned(blocks(Format::ue8m0, 8)).plan.inputs().recipe == Recipe::mx);
  CHECK(planned(blocks(Format::e4m3, 16), Format::e2m1).plan.inputs().recipe == Recipe::nvfp4);
  const CallPlan rowwise = planned({.row_scales = Matrix{nullptr, Format::fp32, 4, 1}});
  CHECK(rowwise.plan.inputs().recipe == Recipe::rowwise);
  CHECK_THAT(rowwise.warnings.back().message,
             Contains("rowwise is experimental") && Contains("two RTX 4060 calls"));
  CHECK_THAT(refusal([&] { planned(blocks(Format::fp32, 2, 2)); }),
             Contains("[300, 2], or [3, 2]"));
  CHECK_THAT(refusal([&] { planned(blocks(Format::ue8m0, 9)); }), Contains("must be [4, 8]"));
  CHECK_THAT(refusal([&] { planned({.bias = Matrix{nullptr, Format::bf16, 1, 4}}); }),
             Contains("N = 300"));
}

TEST_CASE(
    "a profile takes the bias and the row-wise scales that torch does, and verifies neither") {
  const auto planned = [](Format output, const Extras& extras) {
    return plan_gemm({4096, 4096, 4096},
                     {.out_dtype = output, .profile = "hopper", .extras = extras});
  };
  const auto rejection = [&](Format output, const Extras& extras) {
    return refusal<ReferenceRejectsError>([&] { planned(output, extras); });
  };
  const Matrix bf16{nullptr, Format::bf16, 1, 4096};
  const Matrix fp32{nullptr, Format::fp32, 1, 4096};
  CHECK(planned(Format::bf16, {}).decision.verified);
  CHECK_FALSE(planned(Format::bf16, {bf16}).decision.verified);
  CHECK(planned(Format::bf16, {{}, fp32, fp32}).decision.source == SplitSource::assumed);
  CHECK_THAT(rejection(Format::fp32, {bf16}), Contains("not fp32"));
  CHECK_THAT(rejection(Format::fp16, {bf16}), Contains("the bias is bf16"));
  CHECK_THAT(rejection(Format::bf16, {fp32}), Contains("not bf16 or fp16"));
  CHECK_THAT(rejection(Format::fp16, {{}, fp32, fp32}), Contains("need bf16 output"));
  CHECK_THAT(rejection(Format::bf16, {{}, fp32}), Contains("neither one element each"));
}

TEST_CASE("a custom preset is read from text, and named so that it reads back") {
  const Preset preset = parse_preset(" Term=14, block=32,result=13,late=1,fp16_floor=-9,chunk=64");
  CHECK(preset.modes[0].unit == Unit{32, 14, 13, -132, -9, true});
  CHECK(preset.modes[0].slow_chunk == 64);
  CHECK(parse_preset(preset.name).modes[0].unit == preset.modes[0].unit);

  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"block=32,term=13", "needs result"},
      {"block=0,term=13,result=13", "block must be from 1 to 256"},
      {"block=4,term=41,result=13", "term must be from 1 to 40"},
      {"block=4,term=13,result=24", "result must be from 1 to 23"},
      {"block=4,term=13,result=9,chunk=0", "chunk must be"},
      {"block=4,term=13,result=9,bits=3", "no 'bits'"},
      {"block=4,block=4", "twice"},
      {"block=4.5", "not name=integer"},
  }));
  const std::string given = text;
  CHECK_THAT(refusal([&] { parse_preset(given); }), Contains(cause));
}

TEST_CASE("split-K is read from text") {
  CHECK(std::get<SplitK>(parse_splitk("4, Pairwise")) == SplitK{4, Scheme::pairwise});
  CHECK(std::get<SplitK>(parse_splitk("4096,serial")) == SplitK{4096, Scheme::serial});
  CHECK(std::get<SplitK>(parse_splitk("1,serial")) == SplitK{});
  CHECK(std::get<SplitRule>(parse_splitk("auto")) == SplitRule::automatic);
  CHECK(plan_of({"ada", true, parse_splitk("assume")}).split == SplitK{});
  CHECK_THAT(refusal([] { parse_splitk("2"); }), Contains("needs a scheme"));
  CHECK_THAT(refusal([] { parse_splitk("2,tree"); }), Contains("'tree'"));
  CHECK_THAT(refusal([] { parse_splitk("4097,serial"); }), Contains("4096"));
  CHECK_THAT(refusal([] { parse_splitk("two"); }), Contains("S,scheme"));
  CHECK_THROWS_AS(plan_of({"ada", true, SplitK{0, Scheme::serial}}), InvalidArgumentError);
}

TEST_CASE("sizes past the limits are refused before anything is allocated") {
  CHECK_THAT(refusal([] { plan_gemm({max_dimension + 1, 1, 1}, {}); }),
             Contains("M is 2147483648"));
  CHECK_THAT(refusal([] { plan_gemm({1, 1, -1}, {}); }), Contains("K is -1"));
  const Plan huge = plan_gemm({max_dimension, max_dimension, max_dimension}, {}).plan;
  CHECK_THAT(refusal([&] { output_bytes(huge); }), Contains("does not fit"));
  CHECK_THAT(refusal([] { plan_of({.out_dtype = Format::tf32}); }), Contains("not tf32"));
}
