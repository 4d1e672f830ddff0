// cuBLAS's merges and orders of K, and an fp16 accumulator, on every backend against the model.
#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

template <class SumOf>
void require_sums(const Matrix& a, const Matrix& b, const GemmOptions& options, SumOf sum_of) {
  Codes expected;
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t column = 0; column < b.rows; ++column) {
      const std::uint32_t sum = sum_of(row_codes(a, row), row_codes(b, column));
      expected.push_back(model::epilogue(sum, bits(1), bits(1), bits(1), named(options.out_dtype)));
    }
  }
  require_from_every_backend(a, b, options, expected);
}

}  // namespace

TEST_CASE("partial sums of 257 and -256 give 1 only if they merge wide") {
  std::vector<double> a(128, 0);
  a[0] = 256;
  a[1] = 1;
  a[64] = -256;
  const auto [merge, expected] =
      GENERATE(table<Merge, double>({{Merge::wide, 1}, {Merge::narrow, 0}, {Merge::in_place, 0}}));
  require_from_every_backend(row_of(Format::bf16, a),
                             row_of(Format::bf16, std::vector<double>(128, 1)),
                             {"ampere", false, SplitK{2, Scheme::contiguous, merge}, Format::bf16},
                             {encode(expected, Format::bf16)});
}

TEST_CASE("every merge with every order of K") {
  using enum KOrder;
  const Merge merge = GENERATE(Merge::wide, Merge::narrow, Merge::in_place);
  const KOrder order =
      GENERATE(plain, sliced, remainder_first, remainder_first_32, remainder_first_128);
  Dice dice(191 + static_cast<int>(order));
  for (int round = 0; round < 24; round += sample_step()) {
    const auto preset = dice.pick<std::string>({"volta", "ampere", "hopper"});
    const Format format = preset == "volta" || dice.one_in(2) ? Format::fp16 : Format::bf16;
    const SplitK split{dice.between(1, 5), Scheme::contiguous, merge, order};
    const GemmOptions options{preset, false, split,
                              dice.pick<Format>({format, format, Format::fp32})};
    const int k = dice.one_in(4) ? 64 * dice.between(1, 8) : dice.between(1, 500);
    const auto operand = [&](int rows) {
      return dice.one_in(3) ? dice.matrix(format, rows, k, dice.one_in(3))
                            : dice.bell(format, rows, k);
    };
    const Matrix a = operand(dice.between(1, 5));
    const model::Unit unit = model::unit_of(preset, named(format), named(format));
    require_sums(a, operand(dice.between(1, 18)), options, [&](const Codes& x, const Codes& w) {
      return model::merged(unit, x, w, split.count, std::string(name(merge)),
                           std::string(name(order)), named(options.out_dtype));
    });
  }
}

TEST_CASE("a GEMM with an fp16 accumulator is one chain") {
  require_from_every_backend(
      row_of(Format::fp16, std::vector<double>(8192, 1)),
      row_of(Format::fp16, std::vector<double>(8192, 0.1)),
      {.preset = "ada", .out_dtype = Format::fp16, .accumulator = Format::fp16},
      {encode(865.5, Format::fp16)});
  Dice dice(192);
  for (int round = 0; round < 120 / sample_step(); ++round) {
    const Preset preset = dice.pick(nvidia_presets());
    const Format format = dice.pick(dice.pick(preset.modes).inputs);
    if (format == Format::bf16 || format == Format::tf32) continue;
    const int k = dice.between(1, 300);
    const auto operand = [&](int rows) {
      return dice.one_in(2) ? dice.matrix(format, rows, k, dice.one_in(3))
                            : dice.bell(format, rows, k);
    };
    const Matrix a = operand(3);
    const model::Unit unit = model::unit_of(preset.name, named(format), named(format), "fp16");
    require_sums(a, operand(dice.between(1, 18)),
                 {.preset = preset.name,
                  .out_dtype = dice.pick<Format>({Format::fp16, Format::fp32}),
                  .accumulator = Format::fp16},
                 [&](const Codes& x, const Codes& w) {
                   return model::widened(model::chain(unit, x, w, 0), "fp16");
                 });
  }
}

TEST_CASE("a merge, an order or an accumulator that does not apply says what does", "[no-gemm]") {
  CHECK_THAT(refusal<UnknownNameError>([] { parse_merge("tree"); }),
             Contains("wide") && Contains("narrow") && Contains("in-place"));
  CHECK_THAT(refusal<UnknownNameError>([] { parse_splitk("2,contiguous,wide,back"); }),
             Contains("remainder-first"));
  const auto refused = [](Format format, const char* split, Format accumulator = Format::fp32) {
    return refusal<UnsupportedFeatureError>([&] {
      plan_gemm({4, 16, 256, format, format},
                {.preset = "hopper", .splitk = parse_splitk(split), .accumulator = accumulator});
    });
  };
  CHECK_THAT(refused(Format::e4m3, "2,contiguous,narrow"), Contains("is for fp16 and bf16"));
  CHECK_THAT(refused(Format::tf32, "1,sliced"), Contains("is for dense fp16 and bf16"));
  CHECK_THAT(refused(Format::fp16, "2,contiguous", Format::fp16), Contains("one chain"));
}

TEST_CASE("sm_120 splits as Ada does, and one row of 16 bits may use no tensor core", "[no-gemm]") {
  const auto plan_on = [](const char* gpu) {
    return plan_gemm({4, 16, 256}, {.splitk = parse_splitk("2,pairwise"), .gpu = gpu});
  };
  CHECK(plan_on("rtx5090").plan.schedule().tile == 64);
  CHECK_THROWS_AS(plan_on("b200"), UnsupportedFeatureError);
  const auto notes_for = [](std::int64_t m) {
    return std::ranges::count_if(
        plan_gemm({m, 16, 64, Format::bf16, Format::bf16}, {.gpu = "h100"}).notes,
        [](const std::string& note) { return note.find("no tensor core") != std::string::npos; });
  };
  CHECK(std::pair(notes_for(1), notes_for(2)) == std::pair<std::ptrdiff_t, std::ptrdiff_t>(1, 0));
}
