// The tuned kernels against the reference, at the edges of their own tiles, and how one is chosen.
#include "kernel/backends.h"

#include "kernel/cpu_kernels.h"
#include "kernel/tile.h"
#include "kernel/trials.h"
#include "mmaemu/generate.h"
#include "numerics/float_mode.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

void require_reference_bits(const Matrix& a, const Matrix& b, const GemmOptions& options) {
  const Codes expected = multiply(a, b, options, "reference");
  for (const std::string& backend : usable_backends()) {
    if (backend == "reference") continue;
    CAPTURE(backend, options.preset, options.fast, a.rows, b.rows, a.columns);
    require_same_bits(multiply(a, b, options, backend), expected);
    require_same_bits(multiply(column_major(a), column_major(b), options, backend), expected);
  }
}

GemmOptions any_options(Dice& dice) {
  const bool ada = dice.one_in(2);
  return {ada ? "ada" : "hopper", dice.one_in(2),
          SplitK{dice.pick<int>({1, 1, 2, 5}), ada ? Scheme::pairwise : Scheme::contiguous},
          dice.pick<Format>({Format::fp32, Format::fp32, Format::bf16, Format::e5m2})};
}

void require_reference_bits(Dice& dice, int m, int n, int k, const GemmOptions& options) {
  const std::vector fp8{Format::e4m3, Format::e5m2};
  const bool non_finite = dice.one_in(4);
  const Matrix a = dice.matrix(dice.pick(fp8), m, k, non_finite);
  require_reference_bits(a, dice.matrix(dice.pick(fp8), n, k, non_finite), options);
}

}  // namespace

TEST_CASE("every SIMD target that this processor can run passes its self-check") {
  for (const BackendStatus& backend : backends()) {
    if (backend.name == "reference") continue;
    REQUIRE(backend.self_check == (backend.available ? Outcome::passed : Outcome::skipped));
    if (backend.available) continue;
    WARN(backend.name << " is not tested: " << backend.reason);
  }
  CHECK(usable_backends().back() == "reference");
}

TEST_CASE("M and N around each group and panel edge, in both layouts") {
  Dice dice(9);
  for (int m = 1; m <= 13; ++m) {
    for (const int n : {1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130}) {
      const int k = dice.between(1, 300);
      if (dice.one_in(sample_step())) require_reference_bits(dice, m, n, k, any_options(dice));
    }
  }
}

TEST_CASE("more than one tile, and more than one pass over K") {
  constexpr detail::TileShape tile = detail::best_tile;
  const auto [m, n, k] = GENERATE_COPY(table<int, int, int>({{tile.rows + 1, 70, 140},
                                                             {2 * tile.rows + 5, 50, 130},
                                                             {tile.columns + 5, 3, 300},
                                                             {70, tile.columns + 1, 40},
                                                             {tile.rows + 7, tile.columns + 9, 3},
                                                             {1, 65, 9000},
                                                             {16, 33, 3000}}));
  Dice dice(10);
  for (int round = 0; round < 4; round += sample_step()) {
    require_reference_bits(dice, m, n, k, any_options(dice));
  }
}

TEST_CASE("the largest sums that a block can hold") {
  const std::string preset = GENERATE("ada", "hopper");
  const double sign = GENERATE(1, -1);
  for (const double first : {1.875, -1.875, 0.0}) {
    // From the second block on, c's exponent ties with the products', or is just above.
    std::vector<double> a(96, sign * 1.875);
    std::fill_n(a.begin(), 32, 0);
    a[0] = first;
    require_reference_bits(row_of(Format::e4m3, a),
                           row_of(Format::e4m3, std::vector<double>(96, 1.875)), {preset, true});
  }
}

TEST_CASE("a bell curve, as real weights have") {
  const std::string preset = GENERATE("ada", "hopper");
  require_reference_bits(random_matrix(24 / sample_step(), 1920, Format::e4m3, 1),
                         random_matrix(96, 1920, Format::e4m3, 2), {preset, GENERATE(false, true)});
}

TEST_CASE("custom presets that the FP8 kernel takes") {
  Dice dice(11);
  for (int round = 0; round < 120 / sample_step(); ++round) {
    const int term_bits = dice.between(1, 13);
    const Unit unit{dice.pick<int>({16, 32}), term_bits, dice.between(1, term_bits),
                    dice.pick<int>({-132, -32})};
    const GemmOptions options{
        custom_preset(unit, 32 * dice.between(1, 4)).name, dice.one_in(2),
        SplitK{dice.between(1, 3), dice.pick<Scheme>({Scheme::serial, Scheme::contiguous})}};
    require_reference_bits(dice, 7, 20, dice.between(1, 500), options);
  }
}

TEST_CASE("the wide kernel takes any custom unit with blocks of up to 128") {
  Dice dice(13);
  for (int round = 0; round < 600 / sample_step(); ++round) {
    const auto format = dice.pick<Format>(
        {Format::e4m3, Format::e5m2, Format::e2m3, Format::fp16, Format::bf16, Format::tf32});
    const Unit unit{dice.one_in(2) ? dice.between(1, 128) : 4 << dice.between(0, 4),
                    dice.between(1, max_term_bits),
                    dice.one_in(2) ? 23 : dice.between(1, 23),
                    dice.pick<int>({-300, -133, -133, -20, 0, 300}),
                    {},
                    dice.one_in(4)};
    const GemmOptions options{
        custom_preset(unit, dice.between(1, 300)).name, dice.one_in(2),
        SplitK{dice.between(1, 3), dice.pick<Scheme>({Scheme::pairwise, Scheme::contiguous})}};
    const int k = dice.between(1, 400);
    const Matrix a = dice.matrix(format, dice.between(1, 7), k, dice.one_in(4));
    CAPTURE(named(format), to_string(split_of(options)));
    require_reference_bits(a, dice.matrix(format, dice.between(1, 35), k, dice.one_in(4)), options);
  }
}

TEST_CASE("wide formats on a bell curve, over more than one tile") {
  constexpr detail::TileShape tile = detail::best_tile;
  const auto [preset, format] = GENERATE(table<std::string, Format>({{"volta", Format::fp16},
                                                                     {"hopper", Format::bf16},
                                                                     {"ampere", Format::tf32},
                                                                     {"rubin_k64", Format::e4m3},
                                                                     {"cdna3", Format::e4m3fnuz}}));
  require_reference_bits(random_matrix(tile.rows + 1, 70, format, 1),
                         random_matrix(19, 70, format, 2), {preset});
  require_reference_bits(random_matrix(3, 300, format, 3),
                         random_matrix((tile.columns + 1) / sample_step(), 300, format, 4),
                         {preset});
}

TEST_CASE("views with padded, negative and zero strides") {
  Dice dice(12);
  const Matrix storage = dice.matrix(Format::e4m3, 70, 200);
  const auto* codes = static_cast<const std::uint8_t*>(storage.data);
  const Matrix padded{codes + 1, Format::e4m3, 70, 97, 200, 1};
  const Matrix stepped{codes, Format::e4m3, 9, 97, 400, 2};
  const Matrix reversed{codes + 13999, Format::e4m3, 70, 97, -200, -1};
  const Matrix repeated{codes, Format::e4m3, 8, 97, 0, 1};
  require_reference_bits(stepped, padded, {"hopper"});
  require_reference_bits(repeated, reversed, {"ada"});
}

TEST_CASE("auto falls back with a warning, and a backend that is named does not") {
  const std::string preset = GENERATE("block=129,term=13,result=13", "block=256,term=25,result=23");
  const Matrix a = row_of(Format::e4m3, {1, 2});
  const Plan plan = plan_for(a, a, {preset, true});
  std::vector<std::byte> out(4);
  const RunReport report = run_gemm(plan, a, a.transposed(), out);
  CHECK(report.backend == "reference");
  REQUIRE(report.warnings.size() == 1);
  CHECK(name(report.warnings[0].kind) == "BackendFallbackWarning");
  const auto run_on = [&](const char* backend) {
    run_gemm(plan, a, a.transposed(), out, {backend});
  };
  CHECK_THAT(refusal<BackendUnavailableError>([&] { run_on("cpu"); }), Contains("no kernel for"));
  CHECK_THAT(refusal<BackendUnavailableError>([&] { run_on("cuda"); }), Contains("CUDA"));
  CHECK_THAT(refusal<UnknownNameError>([&] { run_on("gpu"); }), Contains("reference"));
}

TEST_CASE("no kernel takes a value that it does not list") {
  const Plan known = plan_gemm({4, 16, 64}, {.preset = "hopper"}).plan;
  REQUIRE(detail::cost_of(known) == 1);
  const auto cost_with = [&](auto change) {
    auto [unit, schedule, epilogue, inputs] =
        std::tuple(known.unit(), known.schedule(), known.epilogue(), known.inputs());
    change(unit, schedule, epilogue, inputs);
    return detail::cost_of(detail::make_plan(known.problem(), unit, schedule, epilogue, inputs));
  };
  const int of_reference = detail::cost_of(known, "reference");
  CHECK(cost_with([](Unit& unit, auto&...) { unit.group = 4; }) == of_reference);
  CHECK(cost_with([](Unit& unit, auto&...) { unit.term_bits = 41; }) == of_reference);
  CHECK(cost_with([](Unit&, Schedule& schedule, auto&...) { schedule.tile = 12; }) == of_reference);
  CHECK(cost_with([](Unit&, Schedule&, Epilogue& epilogue, Inputs&) {
          epilogue.format = Format::e2m1;
        }) == of_reference);
  CHECK(cost_with([](Unit& unit, auto&...) { unit.late_c = true; }) == 3);
}

TEST_CASE("the trials have every preset's units and schemes, and every recipe") {
  const std::vector<detail::Trial>& trials = detail::preset_trials();
  const auto has = [&](auto is_wanted) { return std::ranges::any_of(trials, is_wanted); };
  for (const Preset& preset : presets()) {
    for (const PresetMode& mode : preset.modes) {
      CAPTURE(preset.name, named(mode.inputs[0]));
      for (const Scheme scheme : mode.schemes.empty() ? std::vector{Scheme::none} : mode.schemes) {
        CHECK(has([&](const detail::Trial& trial) {
          return trial.a == mode.inputs[0] && split_of(trial.options).scheme == scheme &&
                 parse_preset(trial.options.preset).mode(trial.a, trial.b).unit == mode.unit;
        }));
      }
    }
  }
  for (const RecipeInfo& rule : recipes())
    CHECK(has([&](const detail::Trial& trial) { return trial.options.recipe == rule.recipe; }));
  CHECK(has([](const detail::Trial& trial) { return trial.options.sparse_a; }));
  CHECK(has([](const detail::Trial& trial) { return trial.options.lookup_b; }));
}

TEST_CASE("a target that gives wrong bits is never used") {
  const auto targets = detail::simd_targets();
  const auto good = std::ranges::find_if(targets, &detail::SimdTarget::kernels);
  if (good == targets.end()) {
    WARN("not tested: this processor has no SIMD target");
    return;
  }
  static const detail::MicroKernel* real = nullptr;
  const auto which = GENERATE(&detail::Kernels::fp8, &detail::Kernels::single,
                              &detail::Kernels::wide, &detail::Kernels::amd);
  if (which == &detail::Kernels::single && !detail::has_rounding_modes) return;
  real = &(good->kernels->*which);
  detail::Kernels broken = *good->kernels;
  (broken.*which).multiply = [](Unit const& unit, auto... rest) {
    Unit coarser = unit;
    --coarser.term_bits;
    if (unit.family == UnitFamily::rdna4) coarser.family = UnitFamily::cdna2;
    real->multiply(coarser, rest...);
  };
  const Matrix a = row_of(Format::e4m3, {1});
  const Plan plan = plan_for(a, a, {});

  detail::Backends with_spare({{"cpu:broken", &broken}, *good});
  CHECK(with_spare.status()[0].self_check == Outcome::failed);
  const detail::BackendChoice choice = with_spare.choose("cpu", plan);
  CHECK(choice.name == good->name);
  REQUIRE(choice.warnings.size() == 1);
  CHECK_THAT(choice.warnings[0].message, Contains("cpu:broken"));
  CHECK_THROWS_AS(with_spare.choose("cpu:broken", plan), BackendUnavailableError);

  detail::Backends alone({{"cpu:broken", &broken}});
  CHECK(alone.choose("auto", plan).name == "reference");
  CHECK_THROWS_AS(alone.choose("cpu", plan), BackendUnavailableError);
}

TEST_CASE("progress rises to 1, and can cancel") {
  const std::string backend = GENERATE(from_range(usable_backends()));
  const Matrix a = random_matrix(200, 300, Format::e4m3, 1);
  const Matrix b = random_matrix(50, 300, Format::e4m3, 2);
  const Plan plan = plan_for(a, b, {});
  std::vector<std::byte> out(output_bytes(plan));
  std::vector<double> seen;
  bool proceed = true;
  const RunOptions options{.backend = backend, .progress = [&](double fraction) {
                             seen.push_back(fraction);
                             return proceed;
                           }};
  run_gemm(plan, a, b.transposed(), out, options);
  REQUIRE(seen.size() > 1);
  CHECK(std::ranges::is_sorted(seen));
  CHECK(seen.back() == 1);

  seen.clear();
  proceed = false;
  CHECK_THROWS_AS(run_gemm(plan, a, b.transposed(), out, options), CancelledError);
  CHECK(seen.size() == 1);
}

TEST_CASE("operands and output must be those of the plan") {
  const Matrix a = row_of(Format::e4m3, {1, 2});
  const Plan plan = plan_for(a, a, {});
  std::vector<std::byte> out(4);
  CHECK_THAT(refusal([&] { run_gemm(plan, a, a, out); }), Contains("B is e4m3 [1, 2]"));
  CHECK_THAT(refusal([&] { run_gemm(plan, row_of(Format::e5m2, {1, 2}), a.transposed(), out); }),
             Contains("A is e5m2"));
  CHECK_THAT(refusal([&] { run_gemm(plan, a, a.transposed(), std::span(out).first(2)); }),
             Contains("needs 4"));
}
