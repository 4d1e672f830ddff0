// Splits that a table predicts, and tables of 16-bit calls.
#include "mmaemu/explain.h"
#include "splitk/container.h"
#include "support/checks.h"
#include "support/tables.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

GemmOptions on_the_h100(SplitRule rule) {
  return {.fast = true, .splitk = rule, .out_dtype = Format::bf16, .profile = "hopper"};
}

std::uint32_t format_of(const std::vector<std::byte>& file) {
  return detail::split_contents(detail::unpack_frame(file).contents).version;
}

}  // namespace

TEST_CASE(
    "a prediction is made only on request, where nothing else answers, and is never verified") {
  const Problem unrecorded{24, 320, 12288};
  CHECK_THAT(refusal<SplitKUnknownError>(
                 [&] { plan_gemm(unrecorded, on_the_h100(SplitRule::automatic)); }),
             Contains("predict"));
  const CallPlan predicted = plan_gemm(unrecorded, on_the_h100(SplitRule::predict));
  CHECK(to_string(predicted.split) == "4,contiguous");
  CHECK(predicted.decision.source == SplitSource::predicted);
  CHECK_FALSE(predicted.decision.verified);
  CHECK(predicted.decision.confidence > 0);
  REQUIRE(predicted.warnings.size() == 1);
  CHECK_THAT(predicted.warnings[0].message, Contains("confidence"));

  const CallPlan assumed = plan_gemm(unrecorded, on_the_h100(SplitRule::assume));
  CHECK(assumed.split == SplitK{});
  CHECK_THAT(assumed.warnings.at(0).message, Contains("predicted: 4,contiguous (confidence"));

  CHECK(plan_gemm({16, 256, 12288}, on_the_h100(SplitRule::predict)).decision.source ==
        SplitSource::table);
  GemmOptions strict = on_the_h100(SplitRule::predict);
  strict.strict = true;
  CHECK_THROWS_AS(plan_gemm(unrecorded, strict), SplitKUnknownError);
}

TEST_CASE("a prediction outside the recorded sizes says so, and is not confident") {
  const SplitDecision decision = plan_gemm({3, 48, 784}, on_the_h100(SplitRule::predict)).decision;
  CHECK_THAT(decision.note, Contains("extrapolation"));
  CHECK(decision.confidence < 0.5);
}

TEST_CASE("an FP8 table predicts nothing for 16 bits") {
  const Problem problem{24, 320, 12288, Format::bf16, Format::bf16};
  const CallPlan plan = plan_gemm(problem, {.splitk = SplitRule::predict, .gpu = "h100"});
  CHECK(plan.split == SplitK{});
  CHECK(plan.decision.source != SplitSource::predicted);
  CHECK(sweep_m(problem, {.gpu = "h100"}, 1, 8).at(0).predictions.empty());
}

TEST_CASE("a sweep's unknown ranges quote what predict gives") {
  const auto sweep = [](SplitRule rule) {
    return sweep_m({1, 320, 12288}, on_the_h100(rule), 1, 300);
  };
  const std::vector<SweepRange> unknown = sweep(SplitRule::automatic);
  const std::vector<SweepRange> predicted = sweep(SplitRule::predict);
  REQUIRE(unknown.size() == 1);
  REQUIRE(predicted.size() > 1);
  REQUIRE(unknown[0].predictions.size() == predicted.size());
  for (std::size_t i = 0; i < predicted.size(); ++i) {
    const auto& [from, to, split, confidence] = unknown[0].predictions[i];
    CHECK((from == predicted[i].from && to == predicted[i].to && split == predicted[i].split &&
           confidence == predicted[i].confidence));
    CHECK_FALSE(predicted[i].verified);
  }
}

TEST_CASE("a table of 16 bits has format 2, and gives the merge and the order") {
  CHECK(format_of(lab_file()) == 1);
  const std::vector<std::byte> file = lab_file(lab_description(), lab_rows_of_16_bits);
  CHECK(format_of(file) == 2);
  std::string rows;
  export_rows(Table(file), [&](std::span<const std::byte> piece) {
    rows.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  });
  CHECK(lab_file(lab_description(), rows) == file);

  GemmOptions options{
      .out_dtype = Format::bf16, .profile = "lab", .catalog = lab_catalog(lab_rows_of_16_bits)};
  const auto split_at = [&](std::int64_t m) {
    return to_string(plan_gemm({m, 32, 520, Format::bf16, Format::bf16}, options).split);
  };
  CHECK(split_at(1) == "4,contiguous,narrow,remainder-first");
  CHECK(split_at(2) == "2,contiguous,in-place");
  CHECK(split_at(9) == "1,sliced");
  CHECK_THROWS_AS(split_at(10), SplitKUnknownError);
  options.splitk = SplitRule::predict;
  CHECK(split_at(10) == "1,sliced");
  options.extras.bias = row_of(Format::bf16, std::vector<double>(32));
  CHECK(split_at(2) == "3,contiguous");
}

TEST_CASE("rows that no call can have are refused") {
  const auto [row, said] = GENERATE(table<std::string, std::string>(
      {{"1,32,512,bf16,bf16,bf16,0,1024,2,0,0,,", "needs a merge"},
       {"1,32,512,bf16,bf16,bf16,0,1024,2,0,0,tree,", "narrow"},
       {"1,32,512,e4m3,e4m3,bf16,0,1024,2,0,0,narrow,", "FP8 has only"},
       {"1,32,512,bf16,fp16,bf16,0,1024,1,0,0,,", "both fp16"}}));
  const std::string rows =
      "M,N,K,a,b,out,fast,workspace,S,custom_option,bias,merge,k_order\n" + row;
  CHECK_THAT(refusal([&] { lab_file(lab_description(), rows); }),
             Contains("line 2") && Contains(said));
}
