// One output's trace, against the model, and its deviation from a reference.
#include "mmaemu/trace.h"

#include <cmath>

#include "mmaemu/deviation.h"
#include "mmaemu/diff.h"
#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

Deviation deviation_of(Format format, const std::vector<double>& x,
                       const std::vector<double>& reference) {
  return deviation(row_of(format, x),
                   {ElementType::fp64, {1, std::ssize(reference)}, false, reference.data()});
}

}  // namespace

TEST_CASE("an output's trace has the model's chains, and adds up to the output") {
  Dice dice(61);
  for (int round = 0; round < 40; ++round) {
    const bool is_ada = dice.one_in(2);
    const SplitK split{
        dice.between(2, 5),
        is_ada ? dice.pick<Scheme>({Scheme::serial, Scheme::pairwise}) : Scheme::contiguous};
    const GemmOptions options{.preset = is_ada ? "ada" : "hopper",
                              .fast = dice.one_in(2),
                              .splitk = split,
                              .out_dtype = Format::bf16,
                              .scale_a = 0.3F};
    const int k = dice.between(1, 900);
    const Matrix a = dice.matrix(Format::e4m3, 2, k);
    const Matrix b = dice.matrix(Format::e5m2, 3, k);
    const Plan plan = plan_for(a, b, options);
    const Schedule& schedule = plan.schedule();
    const model::Unit unit = model::unit_of(options.preset, "e4m3", "e5m2");
    const OutputTrace trace = trace_output(plan, a, b.transposed(), 1, 2);

    int products = 0;
    for (int s = 0; s < split.count; ++s) {
      float sum = 0;
      for (const ChainTrace& chain : trace.splits[s].chains) {
        Codes x;
        Codes y;
        for (std::int64_t i = chain.first; i < chain.first + chain.size; ++i, ++products) {
          x.push_back(a.code(1, schedule.k_of(schedule.splits[s], i)));
          y.push_back(b.code(2, schedule.k_of(schedule.splits[s], i)));
        }
        REQUIRE(bits(chain.result) == model::accumulate(unit, x, y, 0, 1, "none"));
        sum += chain.result;
        REQUIRE(bits(chain.sum) == bits(sum));
      }
      REQUIRE(bits(trace.splits[s].partial) == bits(sum));
    }
    REQUIRE(products == k);

    float total = 0;
    for (std::size_t i = 0; i < schedule.order.size(); ++i) {
      const auto [first, paired] = schedule.order[i];
      const float addend =
          trace.splits[first].partial + (paired ? trace.splits[*paired].partial : 0);
      total += addend;
      REQUIRE(Codes{bits(trace.additions[i].addend), bits(trace.additions[i].total)} ==
              Codes{bits(addend), bits(total)});
    }
    REQUIRE(bits(trace.accumulator) == bits(total));
    REQUIRE(bits(trace.scaled) ==
            model::epilogue(bits(total), bits(0.3F), bits(1), bits(1), "fp32"));
    REQUIRE(trace.code == multiply(a, b, options, "reference").back());
  }
}

TEST_CASE("a trace shows what a chain lost, and refuses what it cannot show") {
  const Matrix ones = row_of(Format::e4m3, std::vector<double>(20000, 1));
  const auto trace = [&](const GemmOptions& options, int column) {
    return trace_output(plan_for(ones, ones, options), ones, ones.transposed(), 0, column);
  };
  const ChainTrace chain = trace({.preset = "hopper", .fast = true}, 0).splits[0].chains[0];
  CHECK(chain.result == 16384);
  CHECK(chain.exact == 20000);
  CHECK_THAT(refusal([&] { trace({.preset = "hopper"}, 1); }), Contains("no output [0, 1]"));
  CHECK_THAT(refusal([&] { trace({.preset = "block=1,term=9,result=9,chunk=1"}, 0); }),
             Contains("20000 chains"));
}

TEST_CASE("ulps are diff's between values of a format, and fractions between those") {
  Dice dice(62);
  for (const Format format :
       {Format::e4m3, Format::e5m2, Format::fp16, Format::bf16, Format::tf32, Format::fp32}) {
    for (int round = 0; round < 200; ++round) {
      const Matrix x = dice.matrix(format, 1, 1);
      const Matrix y = dice.matrix(format, 1, 1);
      const double steps = diff(x, y).max_ulps;
      REQUIRE(deviation_of(format, {x.value(0, 0)}, {y.value(0, 0)}).ulps[0] ==
              (x.value(0, 0) < y.value(0, 0) ? -steps : steps));
    }
  }
  const Deviation near = deviation_of(Format::fp32, {1, 1, -1, 0},
                                      {1 + 0x1p-52, 1 - 0x1p-26, -1 - 0x1.8p-24, 0x1p-150});
  CHECK(near.ulps == std::vector<double>{-0x1p-29, 0.25, 0.75, -0.5});
  CHECK(near.misrounded == 1);
}

TEST_CASE("error and shrinkage leave out what is not finite") {
  const Deviation found = deviation_of(Format::fp16, {3, -3, INFINITY, NAN, NAN, INFINITY},
                                       {4, -4, 1e9, NAN, 1, 65504});
  CHECK(found.error == 0.25);
  CHECK(found.shrinkage == 0.25);
  CHECK(found.non_finite == 4);
  CHECK(found.misrounded == 4);
  CHECK(std::vector{found.ulps[2], found.ulps[3], found.ulps[5]} == std::vector<double>{0, 0, 1});
  CHECK(std::isnan(found.ulps[4]));
  CHECK(deviation_of(Format::e4m3, {448}, {1000}).misrounded == 0);
  CHECK(deviation_of(Format::e4m3, {0}, {0}).error == 0);
  CHECK_THAT(refusal([] { deviation_of(Format::fp32, {1}, {1, 2}); }), Contains("[1, 2]"));
}
