// A part of a plan, in this process or after it was sealed, gives the bits of the whole.
#include "plan/parts.h"

#include "kernel/trials.h"
#include "mmaemu/explain.h"
#include "plan/sealed.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

TEST_CASE("a part keeps the split that its own shape would not get") {
  const Plan whole = plan_gemm({25, 3584, 18944}, {.fast = true}).plan;
  CHECK(whole.schedule().splits.size() == 2);
  CHECK(plan_gemm({13, 3584, 18944}, {.fast = true}).split.count == 3);
  const Plan part = whole.part(13, 100);
  CHECK(part.schedule().splits.size() == 2);
  CHECK(output_bytes(part) == std::size_t{13} * 100 * 4);
  CHECK_THAT(refusal([&] { return whole.part(26, 1); }), Contains("no part"));
  CHECK_THAT(refusal([&] { return whole.part(1, -1); }), Contains("no part"));
}

TEST_CASE("a part of a lookup-table product has all its columns") {
  const Plan whole = plan_gemm({4, 16, 64}, {.preset = "rubin", .lookup_b = true}).plan;
  CHECK(whole.part(1, 16).problem().m == 1);
  CHECK_THAT(refusal([&] { return whole.part(4, 8); }), Contains("lookup tables"));
}

TEST_CASE("a sealed plan opens as one that gives the same bits") {
  detail::Random random(3);
  for (detail::Trial trial : detail::preset_trials()) {
    if (!trial.options.recipe) trial.options.scale_a = 0x1.3p-9F;
    CAPTURE(trial.options.preset, named(trial.a));
    const detail::TrialProduct product(trial, 3, 9, random);
    const detail::Gemm& gemm = product.gemm();
    const Plan opened = detail::unseal(detail::seal(*gemm.plan));
    CHECK(opened.unit() == gemm.plan->unit());
    std::vector<std::byte> out(output_bytes(opened));
    run_gemm(opened, gemm.a, gemm.b.transposed(), gemm.extras, out);
    CHECK(product.first_fault(Matrix::row_major(out.data(), opened.epilogue().format, 3, 9)) ==
          std::nullopt);
  }
}

TEST_CASE("no change to a sealed plan goes unseen") {
  const std::string sealed =
      detail::seal(plan_gemm({4, 16, 640}, {"ada", false, SplitK{4, Scheme::pairwise}}).plan);
  Dice dice(14);
  for (std::size_t place = 0; place < sealed.size(); ++place) {
    std::string changed = sealed;
    while (changed == sealed) changed[place] = dice.pick<char>({'0', '1', '9', '-', ',', 'x'});
    for (const std::string& text :
         {changed, sealed.substr(0, place), std::string(sealed).insert(place, "4000000000")})
      CHECK_THAT(refusal([&] { detail::unseal(text); }), Contains("damaged"));
  }
}

TEST_CASE("a sweep's sample has every option of the call") {
  const auto share_if_split = [](const GemmOptions& options) {
    return sweep_m({1, 16, 4096}, options, 1, 1).at(0).shares_if_split.at(0).second;
  };
  CHECK(share_if_split({.preset = "hopper", .restart = 4096}) ==
        share_if_split({.preset = "hopper", .fast = true}));
  CHECK(share_if_split({.preset = "hopper", .restart = 4096}) != share_if_split({"hopper"}));
}
