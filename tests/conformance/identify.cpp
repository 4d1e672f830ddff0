#include "mmaemu/identify.h"

#include <numeric>

#include "mmaemu/compressed.h"
#include "mmaemu/generate.h"
#include "operand/awkward.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

struct Product {
  Matrix a;
  Matrix b;  ///< [N, K]

  Product(int m, int n, int k, Format format = Format::e4m3)
      : a(random_matrix(m, k, format, 1)), b(random_matrix(n, k, format, 2)) {}

  [[nodiscard]] Matrix output(const GemmOptions& options) const {
    const Codes codes = multiply(a, b, options, usable_backends()[0]);
    return matrix_of(plan_for(a, b, options).epilogue().format, a.rows, b.rows, codes);
  }
  [[nodiscard]] Identification identified(const Matrix& out, const GemmOptions& options = {},
                                          const IdentifyOptions& search = {}) const {
    return identify(a, b.transposed(), out, options, search);
  }
  /// As a kernel with no tensor core sums: in fp32, in the given order of k.
  [[nodiscard]] Matrix summed(const std::vector<int>& order, Format format) const {
    Codes codes;
    for (int i = 0; i < a.rows * b.rows; ++i) {
      float sum = 0;
      for (const int k : order)
        sum += static_cast<float>(a.value(i / b.rows, k) * b.value(i % b.rows, k));
      codes.push_back(encode(sum, format));
    }
    return matrix_of(format, a.rows, b.rows, codes);
  }
};

bool lists(const Identification& result, const Configuration& wanted) {
  return std::ranges::count(result.matches, wanted) == 1;
}

std::vector<int> backwards(int count) {
  std::vector<int> order(count);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

}  // namespace

TEST_CASE("identify lists a configuration if and only if it gives the output") {
  const Configuration truth =
      GENERATE(Configuration{.preset = "ada", .split = {3, Scheme::pairwise}},
               Configuration{.preset = "hopper",
                             .fast = true,
                             .split = {2, Scheme::contiguous},
                             .out_dtype = Format::bf16},
               Configuration{.preset = "blackwell_native", .restart = 64});
  const Product product(3, 5, 300);
  const Matrix out = product.output(configured({}, truth));
  const Identification result = product.identified(out);
  REQUIRE(result.verdict == Verdict::exact);
  CHECK(lists(result, truth));
  Dice dice(91);
  for (int round = 0; round < 600 / sample_step(); ++round) {
    const auto preset = dice.pick<std::string>({"ada", "hopper", "blackwell_native", "rubin_k64"});
    Configuration other{.preset = preset, .fast = dice.one_in(3), .out_dtype = out.format};
    if (!other.fast && dice.one_in(2)) other.restart = dice.pick<int>({64, 256});
    if (!dice.one_in(8))
      other.split = {dice.pick<int>({2, 3, 4, 5, 32}),
                     dice.pick(parse_preset(preset).modes[0].schemes)};
    CAPTURE(preset, other.fast, other.restart.value_or(0), to_string(other.split));
    REQUIRE(lists(result, other) ==
            (all_codes(product.output(configured({}, other))) == all_codes(out)));
  }
}

TEST_CASE(
    "identify finds the order of the scales and the bias, the recipe's variant and B's "
    "orientation") {
  detail::Random random(5);
  const auto [recipe, truth] = GENERATE(table<Recipe, Configuration>(
      {{Recipe::tensorwise,
        {.preset = "hopper",
         .scale_order = ScaleOrder::b_first,
         .bias_order = BiasOrder::after_scaling}},
       {Recipe::rowwise, {.preset = "ada", .fast = true, .recipe = Recipe::rowwise_swapped}},
       {Recipe::blockwise, {.preset = "hopper", .recipe = Recipe::blockwise_cutlass}},
       {Recipe::tensorwise,
        {.preset = "ada",
         .bias_order = BiasOrder::after_cast,
         .out_dtype = Format::bf16,
         .b_transposed = true}}}));
  GemmOptions options{.preset = truth.preset,
                      .extras = detail::awkward_extras(recipe, 8, 160, 160, random)};
  options.extras.c.reset();
  if (recipe == Recipe::blockwise) options.extras.bias.reset();
  if (truth.scale_order) std::tie(options.scale_a, options.scale_b) = std::pair(0.3F, 1.7F);
  Product product(8, 160, 160);
  const Matrix out = product.output(configured(options, truth));
  if (truth.b_transposed) product.b = product.b.transposed();
  const Identification result = product.identified(out, options);
  CHECK(lists(result, truth));
  for (const Configuration& match : result.matches) {
    REQUIRE(std::tie(match.recipe, match.scale_order, match.bias_order, match.b_transposed) ==
            std::tie(truth.recipe, truth.scale_order, truth.bias_order, truth.b_transposed));
  }
}

TEST_CASE("identify says what the data, or any data, cannot tell apart") {
  const Matrix row = row_of(Format::e4m3, {1, 2});
  CHECK_THAT(identify(row, row.transposed(), row_of(Format::fp32, {5})).notes.at(0),
             Contains("this data cannot tell") && Contains("the preset"));
  const Product product(8, 8, 64);
  CHECK_THAT(product.identified(product.output({"hopper"})).notes.at(0),
             Contains("no data of this shape") && Contains("fast or slow, the split"));
}

TEST_CASE("an output that was widened to fp32 is identified in its own format") {
  const Product product(8, 8, 200, Format::bf16);
  Codes codes = all_codes(product.output({.preset = "ampere", .out_dtype = Format::bf16}));
  for (std::uint32_t& code : codes) code <<= 16;
  const Matrix out = matrix_of(Format::fp32, 8, 8, codes);
  CHECK(lists(product.identified(out, {}, {.may_be_widened = true}),
              {.preset = "ampere", .out_dtype = Format::bf16}));
  CHECK(product.identified(out).verdict == Verdict::wrong);
}

TEST_CASE("outputs that fit 16 bits by chance excuse no lost tail") {
  // Many are distinct, but they are small integers, or 8,640 times a power of two.
  constexpr int k = 8648;
  constexpr int n = 40;
  Codes b(static_cast<std::size_t>(n) * k, encode(0, Format::fp16));
  Codes out;
  for (int column = 0; column < n; ++column) {
    const double value = column < 10 ? 1 << column : 1;
    std::fill_n(b.begin() + std::ptrdiff_t{column} * k, column < 10 ? k : column,
                encode(value, Format::fp16));
    out.push_back(encode(column < 10 ? 8640 * value : column, Format::fp32));
  }
  const Identification result =
      identify(matrix_of(Format::fp16, 1, k, Codes(k, encode(1, Format::fp16))),
               matrix_of(Format::fp16, n, k, b).transposed(), matrix_of(Format::fp32, 1, n, out),
               {.gpu = "gb300"}, {.may_be_widened = true});
  CHECK(result.verdict == Verdict::wrong);
  CHECK_THAT(result.notes.back(), Contains("may be chance"));
}

TEST_CASE("a chain that starts from c is not one that is added to it") {
  const auto [k, truth] = GENERATE(table<int, Configuration>({
      {128, {.preset = "hopper"}},
      {128, {.preset = "hopper", .fast = true}},
      {256, {.preset = "hopper", .restart = 256}},
      {256, {.preset = "hopper", .fast = true}},
      {1100, {.preset = "ada", .restart = 1104}},
      {64, {.preset = "blackwell_native", .restart = 64}},
  }));
  const Product product(8, 8, k);
  const GemmOptions given{.preset = truth.preset,
                          .extras = {.c = random_matrix(8, 8, Format::fp32, 3)}};
  const Matrix out = product.output(configured(given, truth));
  const Identification result = product.identified(out, given);
  CHECK(lists(result, truth));
  for (const Configuration& match : result.matches)
    CHECK(all_codes(product.output(configured(given, match))) == all_codes(out));
}

TEST_CASE("one bit that no sample meets is enough to end a match") {
  const Product product(101, 131, 64);
  Codes codes = all_codes(product.output({"hopper"}));
  codes[100 * 131 + 130] ^= 1;
  const Identification result =
      product.identified(matrix_of(Format::fp32, 101, 131, codes), {"hopper"});
  CHECK(result.verdict == Verdict::plausible);
  CHECK(result.mismatches.count == 1);
  CHECK(result.mismatches.rows == std::vector<IndexRange>{{100, 100}});
}

TEST_CASE("planted bugs are wrong") {
  const auto [format, k] = GENERATE(
      table<Format, int>({{Format::e4m3, 256}, {Format::e4m3, 4096}, {Format::bf16, 1000}}));
  const Format output = GENERATE(Format::fp32, Format::bf16);
  if (sample_step() > 1 && (k > 256 || output == Format::fp32)) return;
  const Product product(48, 40, k, format);
  const GemmOptions options{
      .preset = "hopper", .fast = true, .out_dtype = output, .scale_a = 0.9F, .scale_b = 3};
  CAPTURE(k, named(output));

  Product shorter = product;
  shorter.a.columns = shorter.b.columns = k - 1;
  Identification result = product.identified(shorter.output(options), options);
  CHECK(result.verdict == Verdict::wrong);
  CHECK(result.faults ==
        std::vector<std::string>{"the products at k = " + std::to_string(k - 1) + " are missing"});

  Codes codes = all_codes(product.output(options));
  for (int i = 0; i < 16; ++i) {
    for (int j = 0; j < i; ++j)
      std::swap(codes[(32 + i) * 40 + 16 + j], codes[(32 + j) * 40 + 16 + i]);
  }
  result = product.identified(matrix_of(output, 48, 40, codes), options);
  CHECK(result.verdict == Verdict::wrong);
  CHECK(result.outliers.rows == std::vector<IndexRange>{{32, 47}});
  CHECK(result.outliers.columns == std::vector<IndexRange>{{16, 31}});
  CHECK(result.places == std::vector<Region>{{{32, 47}, {16, 31}}});
  CHECK_THAT(result.faults.at(0), Contains("in rows 32-47 of columns 16-31"));

  GemmOptions twice = options;
  twice.scale_a *= twice.scale_a;
  result = product.identified(product.output(twice), options);
  CHECK(result.verdict == Verdict::wrong);
  CHECK(result.faults == std::vector<std::string>{"A's scale is applied twice"});
}

TEST_CASE("a contract narrows the search, and bits that it excludes are named") {
  const Product product(24, 24, 512);
  const GemmOptions fast{.preset = "hopper", .fast = true};
  const GemmOptions split{
      .preset = "hopper", .fast = true, .splitk = SplitK{40, Scheme::contiguous}};
  Identification result = product.identified(product.output(split), split);
  CHECK(result.configurations == 1);
  CHECK(lists(result, {.preset = "hopper", .fast = true, .split = {40, Scheme::contiguous}}));

  result = product.identified(product.output(fast), {"hopper"}, {.slow = true});
  CHECK(result.verdict == Verdict::wrong);
  CHECK(result.bound == "hopper, slow");
  CHECK_THAT(result.faults.at(0), Contains("those of hopper, fast") && Contains("excludes"));

  result = product.identified(product.output({"hopper"}),
                              {.preset = "hopper", .fast = true, .splitk = SplitK{}});
  CHECK(result.verdict == Verdict::plausible);
  CHECK_THAT(result.notes.at(0), Contains("no less accurate"));

  CHECK_THAT(
      refusal([&] { return product.identified(product.output(fast), fast, {.slow = true}); }),
      Contains("fast or slow"));
  const GemmOptions serial{.splitk = SplitK{2, Scheme::serial}};
  CHECK(product
            .identified(
                product.output(configured(serial, {.preset = "ada", .split = {2, Scheme::serial}})),
                serial)
            .matches.at(0)
            .preset == "ada");
  CHECK_THROWS_AS(
      product.identified(product.output(fast), {.preset = "hopper", .splitk = serial.splitk}),
      UnsupportedFeatureError);
}

TEST_CASE("NaN, Inf and zeros where numbers belong are wrong, with their place") {
  const auto [value, words] = GENERATE(table<double, std::string>(
      {{std::nan(""), "NaN"}, {HUGE_VAL, "Inf"}, {0, "the outputs are zero"}}));
  const Product product(20, 24, 64);
  Codes codes = all_codes(product.output({"hopper"}));
  std::fill_n(codes.begin() + std::ptrdiff_t{19} * 24, 24, encode(value, Format::fp32));
  const Identification result = product.identified(matrix_of(Format::fp32, 20, 24, codes));
  CHECK(result.verdict == Verdict::wrong);
  CHECK_THAT(result.faults.at(0), Contains(words) && Contains("in row 19"));
  CHECK(result.map.errors.at(std::size_t{19} * 24) > 100);
  CHECK(result.map.errors.at(0) < 4);
}

TEST_CASE("a correct kernel that sums in another order is plausible") {
  const Format format = GENERATE(Format::e5m2, Format::fp16);
  const Product product(20, 24, 1000, format);
  const Identification in_floats =
      product.identified(product.summed(backwards(1000), Format::fp32), {"blackwell_native"});
  CHECK(in_floats.verdict == Verdict::plausible);
  CHECK(in_floats.nearest.value_or(Configuration{}).preset == "blackwell_native");
}

TEST_CASE("on positive data, an output is exact, wrong or inconclusive") {
  if (sample_step() > 1) return;
  const Recipe recipe = GENERATE(Recipe::tensorwise, Recipe::blockwise);
  constexpr int k = 4096;
  Product product(24, 32, k);
  for (Matrix* operand : {&product.a, &product.b}) {
    Codes codes = all_codes(*operand);
    for (std::uint32_t& code : codes) code &= 0x7F;
    *operand = matrix_of(Format::e4m3, operand->rows, k, codes);
  }
  GemmOptions options{.preset = "hopper", .recipe = recipe};
  if (recipe == Recipe::blockwise) {
    options.extras.block_scales_a = options.extras.block_scales_b =
        matrix_of(Format::fp32, 1, k / 128, Codes(k / 128, encode(1, Format::fp32)));
  }
  const Matrix in_floats = product.summed(backwards(k), Format::fp32);
  const auto verdict_at = [&](double gain) {
    Codes codes = all_codes(in_floats);
    for (std::uint32_t& code : codes)
      code = encode(decode(code, Format::fp32) * gain, Format::fp32);
    return product.identified(matrix_of(Format::fp32, 24, 32, codes), options).verdict;
  };
  CHECK(verdict_at(1) == Verdict::inconclusive);
  CHECK(verdict_at(1.5) == Verdict::wrong);
  CHECK(verdict_at(0) == Verdict::wrong);
  // Only a long chain can lose that much.
  CHECK(verdict_at(0.9) == (recipe == Recipe::blockwise ? Verdict::wrong : Verdict::inconclusive));
}

TEST_CASE("a missing bias and a small gain are found where no single output shows them") {
  if (sample_step() > 1) return;
  const Product product(32, 64, 4096);
  const Matrix in_floats = product.summed(backwards(4096), Format::fp32);
  const Matrix bias = random_matrix(1, 64, Format::bf16, 3);
  Identification result =
      product.identified(in_floats, {.preset = "hopper", .extras = {.bias = bias}});
  CHECK(result.faults == std::vector<std::string>{"the bias is not added"});
  result = product.identified(product.output({.preset = "blackwell_native", .scale_a = 1.01F}),
                              {"hopper"});
  CHECK(result.verdict == Verdict::wrong);
  CHECK(result.outliers.count == 0);
}

TEST_CASE("no modelled unit is wrong for running K backwards, whatever the data") {
  Dice dice(92);
  int inexact = 0;
  // Only an inexact output is judged by its errors, so a sample goes on until it has some.
  const int too_few = std::max(20 / sample_step(), 2);
  for (int round = 0; round < 120 && (round < 120 / sample_step() || inexact <= too_few); ++round) {
    const Preset preset = dice.pick(presets());
    const Format format = dice.pick(dice.pick(preset.modes).inputs);
    const int k = dice.between(40, 260);
    Product product(1, 1, 1);
    product.a = dice.matrix(format, 12, k, dice.one_in(4));
    product.b = dice.one_in(2) ? dice.matrix(format, 14, k) : random_matrix(14, k, format, round);
    Product reversed = product;
    for (Matrix* operand : {&reversed.a, &reversed.b}) {
      operand->data =
          static_cast<const std::byte*>(operand->data) + std::ptrdiff_t{k - 1} * info(format).bytes;
      operand->column_stride = -1;
    }
    const Format narrowest = preset.is_amd() ? preset.modes[0].inputs[0] : Format::e4m3;
    GemmOptions options{
        preset.name,
        true,
        {},
        dice.pick<Format>({Format::fp32, Format::fp32, Format::bf16, Format::fp16, narrowest}),
        dice.pick<float>({1, 0.3F, 1e-4F}),
        1,
        0.7F};
    if (dice.one_in(3)) options.extras.bias = random_matrix(1, 14, Format::bf16, round);
    const Matrix out = reversed.output(options);
    options.fast = dice.one_in(2);
    const Identification result = product.identified(out, options);
    CAPTURE(round, preset.name, named(format), result.faults, result.outliers.count);
    REQUIRE(result.verdict != Verdict::wrong);
    inexact += result.verdict != Verdict::exact ? 1 : 0;
  }
  CHECK(inexact > too_few);
}

TEST_CASE(
    "identify takes compressed operands, can be cancelled, and refuses an output of another "
    "shape") {
  Product product(4, 16, 128);
  const LookupMatrix packed = pack_lookup(product.b);
  product.b = packed.indices;
  const GemmOptions options{.extras = {.b_tables = packed.tables}};
  const Matrix out = product.output(configured(options, {"rubin_k64"}));
  const Identification result = product.identified(out, options);
  CHECK(lists(result, {"rubin_k64"}));
  CHECK(result.matches.back().preset.starts_with("rubin"));
  CHECK_THROWS_AS(
      product.identified(out, options, {.run = {.progress = [](double) { return false; }}}),
      CancelledError);
  CHECK_THAT(refusal([&] { return product.identified(out.transposed(), options); }),
             Contains("the product is [4, 16]"));
}

TEST_CASE("the noise of sparse A, of lookup tables and of a start is measured too") {
  const int extra = GENERATE(0, 1, 2);
  Product product(24, 32, 1024);
  GemmOptions options{.preset = extra == 1 ? "rubin" : "hopper"};
  if (extra == 0) {
    const SparseMatrix sparse = compress_sparse(product.a, true);
    std::tie(product.a, options.extras.a_positions) = std::pair(sparse.values, sparse.positions);
  } else if (extra == 1) {
    const LookupMatrix packed = pack_lookup(product.b);
    std::tie(product.b, options.extras.b_tables) = std::pair(packed.indices, packed.tables);
  } else {
    options.extras.c = random_matrix(24, 32, Format::fp32, 3);
  }
  GemmOptions kernel = options;
  kernel.restart = 320;
  Codes codes = all_codes(product.output(kernel));
  codes[0] ^= 1;
  CHECK(product.identified(matrix_of(Format::fp32, 24, 32, codes), options).verdict ==
        Verdict::plausible);
  kernel.scale_a = 1.02F;
  CHECK(product.identified(product.output(kernel), options).verdict == Verdict::wrong);
}

TEST_CASE("the generated input tells Rubin's two hypotheses apart") {
  const Witness witness = distinguish("rubin", "rubin_k64");
  CHECK(witness.differing > 1000);
  const Identification result = identify(witness.a, witness.b.transposed(), witness.second_output);
  REQUIRE(result.verdict == Verdict::exact);
  for (const Configuration& match : result.matches) REQUIRE(match.preset == "rubin_k64");
  CHECK(distinguish("rubin", "blackwell_native").differing == 0);
  CHECK(distinguish("ampere", "hopper", Format::tf32).differing > 1000);
}
