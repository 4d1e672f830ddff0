// Recipes, a bias, a starting accumulator and compressed operands on every backend, against the
// model.
#include "mmaemu/compressed.h"
#include "mmaemu/dot.h"
#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;

namespace {

constexpr std::uint32_t negative_zero = 0x80000000;
std::uint32_t rounded_product(std::uint32_t x, std::uint32_t y) {
  return model::multiply_add(x, y, negative_zero);
}
std::uint32_t rounded_sum(std::uint32_t x, std::uint32_t y) {
  return model::multiply_add(x, bits(1), y);
}

Codes slice(const Codes& codes, std::ptrdiff_t begin, std::ptrdiff_t size) {
  return {codes.begin() + begin, codes.begin() + std::min(begin + size, std::ssize(codes))};
}

template <class OutputAt>
void require_outputs(const Matrix& a, const Matrix& b, const GemmOptions& options,
                     OutputAt output_at) {
  Codes expected;
  for (int row = 0; row < a.rows; ++row) {
    for (int column = 0; column < b.rows; ++column) expected.push_back(output_at(row, column));
  }
  require_from_every_backend(a, b, options, expected);
}

Matrix fp32_scales(Dice& dice, std::int64_t rows, std::int64_t columns, bool wild) {
  Codes codes(rows * columns);
  for (std::uint32_t& code : codes)
    code = wild ? bits(dice.scale()) : 0x3E000000 + dice.word() % 0x3000000;
  return matrix_of(Format::fp32, rows, columns, codes);
}

/// Near 1, or anywhere, NaN included.
Matrix byte_scales(Dice& dice, Format format, std::int64_t rows, std::int64_t columns, bool wild) {
  Codes codes(rows * columns);
  for (std::uint32_t& code : codes)
    code = wild ? dice.between(0, 255) : encode(1, format) + dice.between(-9, 9);
  return matrix_of(format, rows, columns, codes);
}

std::uint32_t wide_code(const Matrix& matrix, int row, int column) {
  return bits(static_cast<float>(matrix.value(row, column)));
}

}  // namespace

TEST_CASE("a bias and row-wise scales, in each order") {
  Dice dice(81);
  for (int round = 0; round < 400 / sample_step(); ++round) {
    const auto [m, n, k] =
        std::array{dice.between(1, 5), dice.between(1, 36), dice.between(1, 140)};
    const Format format = dice.one_in(3) ? Format::fp16 : Format::e4m3;
    const Matrix a = dice.matrix(format, m, k, dice.one_in(6));
    const Matrix b = dice.matrix(format, n, k);
    const bool wild = dice.one_in(3);
    GemmOptions options{
        "hopper", true, {}, dice.pick<Format>({Format::fp32, Format::bf16, Format::fp16})};
    Extras& extras = options.extras;
    if (!dice.one_in(4))
      extras.bias =
          dice.matrix(dice.pick<Format>({Format::bf16, Format::fp16, Format::fp32}), 1, n, wild);
    options.recipe =
        dice.pick<Recipe>({Recipe::tensorwise, Recipe::rowwise, Recipe::rowwise_swapped});
    options.bias_order = static_cast<BiasOrder>(dice.between(0, 2));
    auto order = static_cast<ScaleOrder>(*options.recipe);
    if (options.recipe == Recipe::tensorwise) {
      options.scale_a = dice.scale();
      options.scale_b = dice.scale();
    } else {
      extras.row_scales = fp32_scales(dice, m, 1, wild);
      extras.column_scales = fp32_scales(dice, 1, n, wild);
    }
    if (options.recipe != Recipe::rowwise_swapped && dice.one_in(2))
      options.scale_order = order = static_cast<ScaleOrder>(dice.between(0, 2));

    const model::Unit unit = model::unit_of("hopper", named(format), named(format));
    const std::string output = named(options.out_dtype);
    CAPTURE(round);
    require_outputs(a, b, options, [&](int row, int column) {
      const std::uint32_t x =
          extras.row_scales ? extras.row_scales->code(row, 0) : bits(options.scale_a);
      const std::uint32_t w =
          extras.column_scales ? extras.column_scales->code(0, column) : bits(options.scale_b);
      std::uint32_t sum = model::chain(unit, row_codes(a, row), row_codes(b, column), 0);
      if (order != ScaleOrder::product)
        sum = rounded_product(sum, order == ScaleOrder::a_first ? x : w);
      const std::uint32_t last = order == ScaleOrder::product   ? rounded_product(x, w)
                                 : order == ScaleOrder::a_first ? w
                                                                : x;
      const std::uint32_t bias = extras.bias ? wide_code(*extras.bias, 0, column) : 0;
      if (!extras.bias || options.bias_order == BiasOrder::fused)
        return model::cast(model::multiply_add(sum, last, bias), output);
      if (options.bias_order == BiasOrder::after_scaling)
        return model::cast(rounded_sum(rounded_product(sum, last), bias), output);
      const auto cast = static_cast<float>(
          decode(model::cast(model::multiply_add(sum, last, 0), output), options.out_dtype));
      return model::cast(rounded_sum(bits(cast), bias), output);
    });
  }
}

TEST_CASE("block-wise scales, for each row or for tiles of 128") {
  Dice dice(82);
  for (int round = 0; round < 80 / sample_step(); ++round) {
    const auto [m, n, k] =
        std::array{dice.between(1, 4), dice.pick<int>({1, 17, 33, 130}), dice.between(1, 400)};
    const Matrix a = dice.matrix(Format::e4m3, m, k, dice.one_in(6));
    const Matrix b =
        dice.matrix(dice.one_in(2) ? Format::e4m3 : Format::e5m2, n, k, dice.one_in(6));
    const int tile = dice.one_in(2) ? 128 : 1;
    const Matrix x = fp32_scales(dice, m, (k + 127) / 128, dice.one_in(4));
    const Matrix w = fp32_scales(dice, (n + tile - 1) / tile, x.columns, false);
    const GemmOptions options{
        .preset = dice.pick<std::string>({"hopper", "ada", "blackwell_native"}),
        .fast = dice.one_in(2),
        .accumulate = true,
        .extras = {.block_scales_a = x, .block_scales_b = dice.one_in(2) ? w : column_major(w)},
        .recipe = dice.one_in(2) ? Recipe::blockwise : Recipe::blockwise_cutlass};
    const model::Unit unit = model::unit_of(options.preset, "e4m3", named(b.format));
    CAPTURE(round);
    require_outputs(a, b, options, [&](int row, int column) {
      std::uint32_t sum = 0;
      for (std::ptrdiff_t block = 0; block < x.columns; ++block) {
        const std::uint32_t chain = model::chain(unit, slice(row_codes(a, row), 128 * block, 128),
                                                 slice(row_codes(b, column), 128 * block, 128), 0);
        const std::uint32_t of_a = x.code(row, block);
        const std::uint32_t of_b = w.code(column / tile, block);
        sum = options.recipe == Recipe::blockwise
                  ? model::multiply_add(rounded_product(of_a, of_b), chain, sum)
                  : model::multiply_add(rounded_product(chain, of_a), of_b, sum);
      }
      return sum;
    });
  }
}

TEST_CASE("MX and NVFP4, in GEMMs and in dot products") {
  Dice dice(83);
  for (int round = 0; round < 400 / sample_step(); ++round) {
    const RecipeInfo& rule = info(
        dice.pick<Recipe>({Recipe::mx, Recipe::mx, Recipe::nvfp4, Recipe::mxf4, Recipe::mxf4_16}));
    const std::string preset = dice.one_in(4) ? "rubin_k64" : "blackwell_native";
    const auto any_format = [&] {
      return rule.recipe == Recipe::mx ? dice.pick(parse_preset(preset).modes[0].inputs)
                                       : Format::e2m1;
    };
    const auto [m, n, k] = std::array{4, dice.pick<int>({4, 4, 19}), dice.between(1, 200)};
    const Matrix a = dice.matrix(any_format(), m, k, dice.one_in(6));
    const Matrix b = dice.matrix(any_format(), n, k);
    const bool wild = dice.one_in(3);
    const Matrix x =
        byte_scales(dice, rule.scale_format, m, (k + rule.block - 1) / rule.block, wild);
    const Matrix w = byte_scales(dice, rule.scale_format, n, x.columns, wild);
    GemmOptions options{.preset = preset,
                        .out_dtype = dice.one_in(4) ? Format::bf16 : Format::fp32,
                        .scale_a = dice.one_in(2) ? 1 : 0.3F,
                        .extras = {.block_scales_a = x, .block_scales_b = w},
                        .recipe = rule.recipe};
    if (dice.one_in(3)) options.extras.c = dice.matrix(Format::fp32, m, n, wild);
    const auto chain = [&](int row, int column, std::uint32_t c) {
      return model::scaled_chain(model::unit_of(preset, named(a.format), named(b.format)),
                                 std::string(rule.name), row_codes(a, row), row_codes(b, column),
                                 row_codes(x, row), row_codes(w, column), c);
    };
    CAPTURE(round, rule.name);
    require_outputs(a, b, options, [&](int row, int column) {
      const std::uint32_t c = options.extras.c ? options.extras.c->code(row, column) : 0;
      return model::epilogue(chain(row, column, c), bits(options.scale_a), bits(1), bits(1),
                             named(options.out_dtype));
    });
    if (n != m) continue;
    require_same_bits(
        all_codes(
            dot(a, b, {},
                {.preset = preset, .block_scales_a = x, .block_scales_b = w, .recipe = rule.recipe})
                .d),
        {chain(0, 0, 0), chain(1, 1, 0), chain(2, 2, 0), chain(3, 3, 0)});
  }
}

TEST_CASE("a starting accumulator, and chains that restart where the caller says") {
  Dice dice(84);
  for (int round = 0; round < 300 / sample_step(); ++round) {
    const Preset preset = dice.pick(presets());
    const PresetMode mode = dice.pick(preset.modes);
    const auto [m, n, k] =
        std::array{dice.between(1, 4), dice.between(1, 18), dice.between(1, 600)};
    const Matrix a = dice.matrix(dice.pick(mode.inputs), m, k, dice.one_in(6));
    const Matrix b = dice.matrix(dice.pick(mode.inputs), n, k);
    GemmOptions options{.preset = preset.name, .fast = dice.one_in(3), .accumulate = true};
    if (!options.fast) options.restart = mode.unit.block * dice.between(1, 12);
    if (!dice.one_in(3))
      options.extras.c = column_major(dice.matrix(Format::fp32, m, n, dice.one_in(4)));
    const model::Unit unit = model::unit_of(preset.name, named(a.format), named(b.format));
    CAPTURE(round);
    require_outputs(a, b, options, [&](int row, int column) {
      std::uint32_t sum = options.extras.c ? options.extras.c->code(row, column) : 0;
      if (!options.restart) return model::chain(unit, row_codes(a, row), row_codes(b, column), sum);
      for (int begin = 0; begin < k; begin += *options.restart) {
        sum =
            rounded_sum(sum, model::chain(unit, slice(row_codes(a, row), begin, *options.restart),
                                          slice(row_codes(b, column), begin, *options.restart), 0));
      }
      return preset.is_amd() && sum == 0x7FFFFFFF ? 0xFFC00000 : sum;
    });
  }
}

TEST_CASE(
    "a sparse GEMM is the dense chain over a row's stored elements and those of B that they "
    "select") {
  Dice dice(85);
  for (int round = 0; round < 200 / sample_step(); ++round) {
    const auto preset =
        dice.pick<std::string>({"ampere", "ada", "hopper", "blackwell_native", "rubin_k64"});
    const PresetMode mode = dice.pick(parse_preset(preset).modes);
    const Format format = mode.inputs[0] == Format::tf32 ? Format::bf16 : dice.pick(mode.inputs);
    const auto [m, n, k] =
        std::array{dice.between(1, 5), dice.between(1, 20), 4 * dice.between(1, 200)};
    const SparseMatrix a{dice.matrix(format, m, k / 2, dice.one_in(6)),
                         compress_sparse(dice.matrix(Format::bf16, m, k), true).positions};
    const Matrix b = dice.matrix(format, n, k, dice.one_in(2));
    const SplitK split{dice.between(1, 3),
                       dice.pick(parse_preset(preset).mode(format, format).schemes)};
    const GemmOptions options{.preset = preset,
                              .fast = dice.one_in(2),
                              .splitk = split,
                              .accumulate = true,
                              .extras = {.a_positions = a.positions}};
    const model::Unit unit = model::unit_of(preset, named(format), named(format));
    CAPTURE(round);
    require_outputs(a.values, b, options, [&](int row, int column) {
      Codes selected;
      for (int i = 0; i < k / 2; ++i)
        selected.push_back(b.code(column, i / 2 * 4 + a.positions.code(row, i)));
      return model::accumulate(unit, row_codes(a.values, row), selected,
                               unit.term_bits == 13 && !options.fast ? 128 : 0, split.count,
                               std::string(name(split.scheme)));
    });
  }
}

TEST_CASE("a lookup-table GEMM is the GEMM on its decoded B") {
  Dice dice(86);
  for (int round = 0; round < 60 / sample_step(); ++round) {
    const auto [m, n, k] =
        std::array{dice.between(1, 5), dice.between(1, 40), 64 * dice.between(1, 6)};
    Codes indices(n * k / 8 * 3);
    for (std::uint32_t& byte : indices) byte = dice.between(0, 255);
    const LookupMatrix packed{matrix_of(byte_format, n, k / 8 * 3, indices),
                              dice.matrix(Format::e4m3, (n + 7) / 8, k / 8, dice.one_in(4))};
    const Matrix a =
        dice.matrix(dice.pick<Format>({Format::e4m3, Format::e5m2, Format::e2m1}), m, k);
    const Matrix decoded = decode_lookup(packed);
    const GemmOptions options{.preset = dice.one_in(2) ? "rubin" : "rubin_k64",
                              .splitk = SplitK{dice.between(1, 2), Scheme::contiguous},
                              .accumulate = true,
                              .extras = {.b_tables = packed.tables}};
    const model::Unit unit = model::unit_of(options.preset, named(a.format), "e4m3");
    require_outputs(a, packed.indices, options, [&](int row, int column) {
      return model::accumulate(unit, row_codes(a, row), row_codes(decoded, column), 0,
                               split_of(options).count, "contiguous");
    });
  }
}
