// The bits depend neither on threads nor on the floating-point mode of the caller.
#include <cfenv>
#include <thread>

#include "kernel/queue.h"
#include "mmaemu/mmaemu.h"
#include "numerics/matrices.h"
#include "support/checks.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

/// As a host program might leave it: another rounding, and on x86 subnormals flushed and
/// exceptions trapped.
class HostileFloatMode {
 public:
  explicit HostileFloatMode(int rounding) {
    std::fegetenv(&saved_);
    std::fesetround(rounding);
#ifdef __x86_64__
    _mm_setcsr((_mm_getcsr() | 0x8040) & ~(_MM_MASK_INVALID | _MM_MASK_OVERFLOW | _MM_EXCEPT_MASK));
#endif
    control_ = control();
  }
  ~HostileFloatMode() { std::fesetenv(&saved_); }
  HostileFloatMode(const HostileFloatMode&) = delete;
  HostileFloatMode& operator=(const HostileFloatMode&) = delete;

  [[nodiscard]] bool kept() const { return control() == control_; }

 private:
  static std::pair<int, unsigned> control() {
#ifdef __x86_64__
    return {std::fegetround(), _mm_getcsr() & ~_MM_EXCEPT_MASK};
#else
    return {std::fegetround(), 0};
#endif
  }

  std::fenv_t saved_{};
  std::pair<int, unsigned> control_;
};

}  // namespace

TEST_CASE("any number of threads gives the same bits") {
  const auto [m, n, k] =
      GENERATE(table<int, int, int>({{211, 300, 700}, {1, 5000, 2000}, {3000, 2, 2000}}));
  Dice dice(20);
  const Matrix a = dice.matrix(Format::e4m3, m, k, true);
  const Matrix b = dice.matrix(Format::e5m2, n, k, true).transposed();
  const GemmOptions options{"ada", false, SplitK{4, Scheme::pairwise}, Format::bf16};
  const Codes expected = all_codes(scaled_mm(a, b, options, {"reference", 3}).output);
  for (const int threads : {1, 2, 3, 7, 64}) {
    const GemmResult result = scaled_mm(a, b, options, {"cpu", threads});
    CHECK(result.run.workers <= threads);
    CHECK(result.run.workers >= std::min(threads, 3));
    require_same_bits(all_codes(result.output), expected);
  }
}

TEST_CASE("unequal problems in one run equal their own runs, on any number of threads") {
  struct Case {
    Matrix a;
    Matrix b;
    GemmOptions options;
  };
  Dice dice(22);
  const auto of = [&](Format format, int m, int n, int k, const GemmOptions& options) {
    return Case{dice.matrix(format, m, k, true), dice.matrix(format, n, k), options};
  };
  // The FP8 kernel, nothing at all, the wide kernel with its operands exchanged, and the reference.
  const std::vector cases{
      of(Format::e4m3, 211, 300, 700, {"ada", false, SplitK{4, Scheme::pairwise}, Format::bf16}),
      of(Format::e4m3, 0, 5, 16, {"hopper"}),
      of(Format::fp16, 500, 3, 333, {"hopper", true, SplitK{2, Scheme::contiguous}}),
      of(Format::e5m2, 20, 33, 300, {"block=200,term=20,result=23", true})};
  std::vector<Plan> plans;
  std::vector<Codes> expected;
  for (const auto& [a, b, options] : cases) {
    plans.push_back(plan_for(a, b, options));
    expected.push_back(all_codes(scaled_mm(a, b.transposed(), options).output));
  }

  for (const int threads : {1, 2, 3, 7, 64}) {
    std::vector<detail::Gemm> gemms;
    std::vector<Matrix> outputs;
    for (std::size_t i = 0; i < cases.size(); ++i) {
      const auto& [a, b, options] = cases[i];
      const detail::NewMatrix out = detail::allocate_matrix(options.out_dtype, a.rows, b.rows);
      std::memset(out.data, 0xAB, output_bytes(plans[i]));
      gemms.push_back({&plans[i], a, b, out.data});
      outputs.push_back(out.matrix);
    }
    std::vector<double> seen;
    const std::vector<RunReport> reports =
        detail::run_bound(gemms, run_options({"auto", threads, [&](double fraction) {
                                                seen.push_back(fraction);
                                                return true;
                                              }}));
    REQUIRE(reports.size() == cases.size());
    CHECK(reports[0].backend != "reference");
    CHECK(reports[3].backend == "reference");
    CHECK(reports[0].workers >= std::min(threads, 7));
    CHECK(std::ranges::is_sorted(seen));
    if (threads == 1) CHECK(seen.back() == 1);
    for (std::size_t i = 0; i < cases.size(); ++i)
      require_same_bits(all_codes(outputs[i]), expected[i]);
  }
}

TEST_CASE("the caller's rounding and flush modes change no bit, and are kept") {
  const int rounding = GENERATE(FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO);
  const std::string backend = GENERATE(from_range(usable_backends()));
  Dice dice(21);
  const Matrix a = dice.matrix(Format::e5m2, 70, 600, true);
  const Matrix b = dice.matrix(Format::e4m3, 100, 600);
  const std::vector<float> tiny{0x1p-130F, 0x1.234p-133F, -0x1p-140F};
  const auto everything = [&] {
    // The scales make some outputs subnormal.
    const GemmOptions options{"hopper",     false,       SplitK{3, Scheme::contiguous},
                              Format::fp32, 0x1.3p-131F, 0x1.777p-3F};
    const Tensor values{ElementType::fp32, {3}, false, tiny.data()};
    return std::vector{all_codes(scaled_mm(a, b.transposed(), options, {backend, 2}).output),
                       all_codes(dot(a, a, {}, {"b200_mma_sync"}).d),
                       all_codes(to_operand(values, {Format::e4m3, Conversion::quantize}).codes),
                       all_codes(to_operand(values, {Format::bf16, Conversion::round}).codes),
                       all_codes(random_matrix(40, 1000, Format::fp32, 3)),
                       Codes{bits(parse_float("0.1").value_or(0))}};
  };
  const std::vector<Codes> expected = everything();

  std::vector<Codes> actual;
  bool kept = false;
  {
    const HostileFloatMode mode(rounding);
    actual = everything();
    kept = mode.kept();
  }
  CHECK(kept);
  for (std::size_t i = 0; i < expected.size(); ++i) require_same_bits(actual[i], expected[i]);
}

TEST_CASE("a progress callback cannot change the kernel's mode, and its exception comes back") {
  const Matrix a = random_matrix(200, 1000, Format::e5m2, 1);
  const GemmOptions options{.scale_a = 0.1F};
  const Execution meddling{"cpu", 2, [](double) { return std::fesetround(FE_UPWARD) == 0; }};
  require_same_bits(all_codes(scaled_mm(a, a.transposed(), options, meddling).output),
                    all_codes(scaled_mm(a, a.transposed(), options).output));

  const Execution throwing{"cpu", 1, [](double) -> bool { throw std::range_error("stop"); }};
  CHECK_THROWS_AS(scaled_mm(a, a.transposed(), options, throwing), std::range_error);
}

TEST_CASE("calls from several threads at once do not disturb each other") {
  const Matrix a = random_matrix(150, 500, Format::e4m3, 1);
  std::vector<Codes> results(4);
  std::vector<std::thread> callers;
  callers.reserve(results.size());
  for (Codes& result : results) {
    callers.emplace_back([&] { result = all_codes(scaled_mm(a, a.transposed()).output); });
  }
  for (std::thread& caller : callers) caller.join();
  const Codes expected = multiply(a, a, {}, "reference");
  for (const Codes& result : results) require_same_bits(result, expected);
}

TEST_CASE("scaled_mm refuses before it allocates") {
  const Matrix a = row_of(Format::e4m3, {1, 2});
  CHECK_THAT(refusal([&] { scaled_mm(a, a); }), Contains("b.transposed()"));
  CHECK_THAT(refusal([&] { scaled_mm(a, a.transposed(), {}, {"", 0}); }), Contains("threads"));
  const Matrix tall{a.data, Format::e4m3, 100'000'000, 2, 0, 1};
  CHECK_THAT(refusal([&] { scaled_mm(tall, tall.transposed()); }), Contains("does not fit"));
}
