// The kernel in floats against the reference: its paths for few rows and for many, in both layouts,
// with the values that it must hand to the wide kernel.
#include "mmaemu/dot.h"
#include "operand/awkward.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;

namespace {

struct Family {
  std::string preset;
  Format format;
  Recipe recipe = Recipe::tensorwise;
};

Family any_family(Dice& dice) {
  return dice.pick<Family>({{"hopper", Format::bf16},
                            {"ampere", Format::bf16},
                            {"hopper", Format::fp16},
                            {"volta", Format::fp16},
                            {"ampere", Format::tf32},
                            {"hopper", Format::e4m3},
                            {"blackwell_native", Format::e4m3},
                            {"rubin_k64", Format::e5m2},
                            {"blackwell_native", Format::e4m3, Recipe::mx},
                            {"blackwell_native", Format::e3m2, Recipe::mx},
                            {"blackwell_native", Format::e2m1, Recipe::nvfp4},
                            {"blackwell_native", Format::e2m1, Recipe::mxf4},
                            {"blackwell_native", Format::e2m1, Recipe::mxf4_16}});
}

/// A bell curve with up to two codes of any kind, or no bell curve at all.
Matrix mostly_ordinary(Dice& dice, Format format, int rows, int k) {
  if (dice.one_in(6)) return dice.matrix(format, rows, k, dice.one_in(3));
  Codes codes = all_codes(dice.bell(format, rows, k));
  for (int left = dice.between(0, 2); left > 0; --left)
    codes[dice.word() % codes.size()] = dice.matrix(format, 1, 1, true).code(0, 0);
  return matrix_of(format, rows, k, codes);
}

void require_as_the_reference(const Matrix& a, const Matrix& b, const GemmOptions& options) {
  const Codes expected = multiply(a, b, options, "reference");
  require_from_every_backend(a, b, options, expected);
  require_from_every_backend(column_major(a), column_major(b), options, expected);
}

}  // namespace

TEST_CASE("few rows or few columns, with a bias, scales and a starting accumulator") {
  Dice dice(193);
  for (int round = 0; round < 400 / sample_step(); ++round) {
    const auto [preset, format, recipe] = any_family(dice);
    int m = dice.pick<int>({1, 1, 2, 3, 5, 9, 17, 33});
    int n = dice.pick<int>({7, 8, 16, 33, 64, 70, 130});
    if (dice.one_in(4)) std::swap(m, n);
    const int k = dice.one_in(8) ? dice.between(500, 1100) : dice.between(1, 260);
    detail::Random random(round);
    GemmOptions options{.preset = preset,
                        .extras = detail::awkward_extras(recipe, m, n, k, random),
                        .recipe = recipe};
    if (dice.one_in(2)) options.extras.bias.reset();
    if (!dice.one_in(3)) options.extras.c.reset();
    if (!options.extras.c && recipe == Recipe::tensorwise)
      options.splitk = SplitK{dice.between(1, 3), Scheme::contiguous};
    CAPTURE(round, name(recipe));
    const Matrix a = mostly_ordinary(dice, format, m, k);
    require_as_the_reference(a, mostly_ordinary(dice, format, n, k), options);
  }
}

TEST_CASE("the largest sums of a block, at every exponent of bf16") {
  const std::string preset = GENERATE("hopper", "ampere");
  const int rows = GENERATE(1, 20);
  for (std::uint32_t exponent = 0; exponent < 255; exponent += sample_step()) {
    const auto filled = [&](int lines, std::uint32_t sign) {
      return matrix_of(Format::bf16, lines, 64, Codes(lines * 64UL, sign | exponent << 7 | 0x7F));
    };
    CAPTURE(exponent);
    require_as_the_reference(filled(rows, 0), filled(20, exponent % 2 << 15), {preset});
  }
}

TEST_CASE("enough dot products for the kernels give the reference's bits") {
  Dice dice(194);
  for (int round = 0; round < 60 / sample_step(); ++round) {
    const auto [preset, format, recipe] = any_family(dice);
    const int k = dice.one_in(12) ? dice.between(16'000, 17'000) : dice.between(16, 200);
    const int rows = (1 << 16) / k + dice.between(1, k < 1000 ? 40 : 2);
    detail::Random random(round);
    const Extras scales = detail::awkward_extras(recipe, rows, rows, k, random);
    DotOptions options{.preset = preset,
                       .block_scales_a = scales.block_scales_a,
                       .block_scales_b = scales.block_scales_b};
    if (recipe != Recipe::tensorwise) options.recipe = recipe;
    const Matrix a = mostly_ordinary(dice, format, rows, k);
    const Matrix b = mostly_ordinary(dice, format, rows, k);
    const auto c =
        dice.one_in(3) ? std::nullopt : std::optional(mostly_ordinary(dice, Format::fp32, rows, 1));
    options.backend = "reference";
    const Codes expected = all_codes(dot(a, b, c, options).d);
    for (const std::string& backend : usable_backends()) {
      CAPTURE(round, backend);
      options.backend = backend;
      if (backend != "reference")
        require_same_bits(all_codes(dot(a, column_major(b), c, options).d), expected);
    }
  }
}

TEST_CASE("products that run together get the bits that they get alone") {
  Dice dice(195);
  std::vector<GemmOptions> options;
  std::vector<Matrix> operands;
  for (int i = 0; i < 12; ++i) {
    const Format format = dice.one_in(2) ? Format::bf16 : Format::e4m3;
    const int k = dice.between(0, 200);
    options.push_back({dice.one_in(2) ? "hopper" : "ada"});
    operands.push_back(dice.bell(format, dice.between(0, 40), k));
    operands.push_back(dice.bell(format, dice.between(1, 40), k));
  }
  std::vector<Plan> plans;
  std::vector<std::vector<std::byte>> outputs;
  plans.reserve(options.size());
  outputs.reserve(options.size());
  std::vector<GemmCall> calls;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const Plan& plan =
        plans.emplace_back(plan_for(operands[2 * i], operands[2 * i + 1], options[i]));
    calls.push_back({plan, operands[2 * i], operands[2 * i + 1].transposed(),
                     outputs.emplace_back(output_bytes(plan))});
  }
  REQUIRE(run_gemms(calls).size() == calls.size());
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto& [a, b] = std::tie(operands[2 * i], operands[2 * i + 1]);
    require_same_bits(all_codes(Matrix::row_major(outputs[i].data(), Format::fp32, a.rows, b.rows)),
                      multiply(a, b, options[i], "reference"));
  }
}
