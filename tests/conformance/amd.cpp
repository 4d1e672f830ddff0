// Whole products on AMD's units: every backend against the model.
#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;

namespace {

std::vector<std::pair<std::string, PresetMode>> amd_modes() {
  std::vector<std::pair<std::string, PresetMode>> all;
  for (const Preset& preset : presets()) {
    for (const PresetMode& mode : preset.modes) {
      if (mode.unit.is_amd()) all.emplace_back(preset.name, mode);
    }
  }
  return all;
}

/// Magnitudes from 2^least to 2^most with few bits, so that sums often cancel or tie.
Matrix sparse_bits(Dice& dice, Format format, int rows, int k, int least, int most) {
  Codes codes;
  for (int i = 0; i < rows * k; ++i) {
    const double size =
        std::ldexp(dice.pick<double>({0, 1, 1, 1.5, 1.75, 2 - 0x1p-7}), dice.between(least, most));
    codes.push_back(encode(dice.one_in(2) ? size : -size, format, Overflow::saturate));
  }
  return matrix_of(format, rows, k, codes);
}

void require_model_chains(const Matrix& a, const Matrix& b, const std::optional<Matrix>& c,
                          const std::string& preset) {
  const model::Unit unit = model::unit_of(preset, named(a.format), named(b.format));
  Codes expected;
  for (std::int64_t i = 0; i < a.rows; ++i) {
    for (std::int64_t j = 0; j < b.rows; ++j)
      expected.push_back(
          model::chain(unit, row_codes(a, i), row_codes(b, j), c ? c->code(i, j) : 0));
  }
  require_from_every_backend(a, b, {.preset = preset, .accumulate = true, .extras = {.c = c}},
                             expected);
}

}  // namespace

TEST_CASE("AMD's chains have the model's bits, with subnormals, NaN and Inf") {
  const auto [preset, mode] = GENERATE(from_range(amd_modes()));
  Dice dice(1);
  for (int round = 0; round < 24; round += sample_step()) {
    const int k = round % 8 == 7 ? dice.between(120, 140) : dice.between(0, 3 * mode.unit.block);
    const int m = dice.between(1, 9);
    const int n = dice.between(1, 35);
    const Matrix a = dice.matrix(dice.pick(mode.inputs), m, k, round % 3 == 0);
    const Matrix b = dice.matrix(dice.pick(mode.inputs), n, k, round % 3 == 0);
    Codes starts = all_codes(dice.matrix(Format::fp32, m, n, true));
    starts[0] = 0x7F800123;
    require_model_chains(
        round % 2 == 0 ? a : column_major(a), round % 4 < 2 ? b : column_major(b),
        dice.one_in(3) ? std::nullopt : std::optional(matrix_of(Format::fp32, m, n, starts)),
        preset);
  }
}

TEST_CASE("AMD's chains have the model's bits at ties, and at both ends of fp32") {
  const auto [preset, mode] = GENERATE(from_range(amd_modes()));
  Dice dice(2);
  constexpr auto ranges = std::to_array<std::array<int, 2>>(
      {{0, 0}, {-3, 3}, {-7, 7}, {-14, 14}, {-40, 30}, {-78, -60}, {-66, -61}, {60, 64}});
  for (int round = 0; round < 16; round += sample_step()) {
    const auto [least, most] = ranges.at((round + round / 8) % ranges.size());
    const int k = dice.between(1, 3 * mode.unit.block);
    const Matrix a = sparse_bits(dice, dice.pick(mode.inputs), 6, k, least, most);
    const Matrix b = sparse_bits(dice, dice.pick(mode.inputs), 33, k, least, most);
    Codes starts = all_codes(sparse_bits(dice, Format::fp32, 6, 33, 2 * least - 28, 2 * most + 28));
    // A -0 would take its row off the loop for ordinary data.
    std::ranges::replace(starts, 0x80000000, 0);
    require_model_chains(a, b, matrix_of(Format::fp32, 6, 33, starts), preset);
  }
}

TEST_CASE("AMD's chains have the model's bits on a bell curve") {
  const auto [preset, mode] = GENERATE(from_range(amd_modes()));
  Dice dice(3);
  require_model_chains(dice.bell(mode.inputs.front(), 5, 261),
                       dice.bell(mode.inputs.back(), 1 + 18 / sample_step(), 261), {}, preset);
}

TEST_CASE("AMD's products end as hipBLASLt's do") {
  const auto [preset, format, output] = GENERATE(table<std::string, Format, Format>({
      {"cdna3", Format::e4m3fnuz, Format::fp32},
      {"cdna3", Format::e4m3fnuz, Format::e4m3fnuz},
      {"cdna3", Format::e5m2fnuz, Format::e5m2fnuz},
      {"cdna3", Format::bf16, Format::bf16},
      {"rdna4", Format::e5m2, Format::fp32},
      {"rdna4", Format::e5m2, Format::e4m3},
      {"rdna4", Format::fp16, Format::e5m2},
      {"cdna1", Format::fp16, Format::fp16},
  }));
  Dice dice(4);
  const model::Unit unit = model::unit_of(preset, named(format), named(format));
  for (int round = 0; round < 32; round += sample_step()) {
    const Matrix a = dice.matrix(format, 5, 9, true);
    const Matrix b = dice.matrix(format, 7, 9);
    const bool is_rowwise = dice.one_in(2);
    const auto scales = [&](int count) {
      Codes codes(count, bits(dice.scale()));
      for (std::uint32_t& code : codes) code = is_rowwise ? bits(dice.scale()) : code;
      return matrix_of(Format::fp32, 1, count, codes);
    };
    const auto [x, w] = std::array{scales(5), scales(7)};
    GemmOptions options{.preset = preset, .out_dtype = output, .scale_result = dice.scale()};
    if (is_rowwise) {
      options.extras = {.row_scales = x, .column_scales = w};
    } else {
      options.scale_a = std::bit_cast<float>(x.code(0, 0));
      options.scale_b = std::bit_cast<float>(w.code(0, 0));
    }
    const Matrix bias = dice.matrix(Format::fp32, 1, 7);
    if (dice.one_in(2)) options.extras.bias = bias;
    Codes expected;
    for (int i = 0; i < 35; ++i) {
      expected.push_back(model::amd_epilogue(
          model::chain(unit, row_codes(a, i / 7), row_codes(b, i % 7), 0), x.code(0, i / 7),
          w.code(0, i % 7), is_rowwise,
          options.extras.bias ? std::optional(bias.code(0, i % 7)) : std::nullopt,
          bits(options.scale_result), named(output)));
    }
    require_from_every_backend(a, b, options, expected);
  }
}

TEST_CASE("restarts and block-wise scales on AMD's units are the same on every backend") {
  const auto [preset, mode] = GENERATE(from_range(amd_modes()));
  Dice dice(5);
  for (int round = 0; round < 4; round += sample_step()) {
    const Format format = mode.inputs[0];
    GemmOptions options{.preset = preset, .restart = dice.pick<int>({16, 48, 160})};
    if (is_fp8(format) && round % 2 == 0) {
      options = {.preset = preset,
                 .extras = {.block_scales_a = dice.bell(Format::fp32, 3, 2),
                            .block_scales_b = dice.bell(Format::fp32, 5, 2)}};
    }
    const Matrix a = dice.matrix(format, 3, 170, true);
    const Matrix b = dice.matrix(format, 5, 170, true);
    Codes expected(15);
    run_gemm(plan_for(a, b, options), a, b.transposed(), options.extras,
             std::as_writable_bytes(std::span(expected)), {.backend = "reference"});
    require_from_every_backend(a, b, options, expected);
  }
}

TEST_CASE("a chain that underflows to -0 on CDNA is +0 once it is added") {
  const Matrix a = row_of(Format::bf16, {-0x1p-76});
  const Matrix b = row_of(Format::bf16, {0x1p-76});
  require_from_every_backend(a, b, {"cdna3"}, {0x80000000});
  require_from_every_backend(a, b, {.preset = "cdna3", .restart = 8}, {0});
}

TEST_CASE("a custom preset takes the FNUZ formats") {
  Dice dice(6);
  const Matrix a = dice.matrix(Format::e4m3fnuz, 4, 40, true);
  const Matrix b = dice.matrix(Format::e5m2fnuz, 9, 40, true);
  const model::Unit unit{"e4m3fnuz", "e5m2fnuz", "fp32", 32, 25, 23, -132};
  Codes expected;
  for (int i = 0; i < 36; ++i)
    expected.push_back(model::chain(unit, row_codes(a, i / 9), row_codes(b, i % 9), 0));
  require_from_every_backend(a, b, {"block=32,term=25,result=23", true}, expected);
}
