#include "mmaemu/dot.h"

#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

void require_model_bits(const Matrix& a, const Matrix& b, const Matrix& c,
                        const std::string& preset, const model::Unit& unit) {
  INFO(preset << ", " << unit.a << " x " << unit.b << " in " << unit.accumulator << ", K "
              << a.columns);
  Codes expected;
  for (std::int64_t row = 0; row < a.rows; ++row) {
    expected.push_back(model::chain(unit, row_codes(a, row), row_codes(b, row), c.code(row, 0)));
  }
  require_same_bits(all_codes(dot(a, b, c, {preset, c.format}).d), expected);
}

/// Random, or such that it nearly cancels the products, which is when lost bits show.
Matrix starting_values(Dice& dice, const Matrix& a, const Matrix& b, const DotOptions& options) {
  Codes codes = all_codes(dice.matrix(options.accumulator, a.rows, 1));
  const Matrix sums = dot(a, b, {}, options).d;
  const FormatInfo& format = info(options.accumulator);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    if (dice.one_in(2)) codes[row] = sums.code(0, row) ^ format.sign_bit() ^ (dice.word() % 4096);
    if (dice.one_in(50)) codes[row] = format.largest_code + dice.between(1, 2);
  }
  return matrix_of(options.accumulator, a.rows, 1, codes);
}

std::vector<Format> accumulators_for(Format input, const Unit& unit = {}) {
  if (unit.is_amd() || input == Format::bf16 || input == Format::tf32) return {Format::fp32};
  return {Format::fp32, Format::fp16};
}

}  // namespace

TEST_CASE("every preset agrees with the model, with K around each block edge") {
  const Preset preset = GENERATE(from_range(presets()));
  Dice dice(1);
  for (const PresetMode& mode : preset.modes) {
    const int block = mode.unit.block;
    for (const int k :
         {0, 1, block - 1, block, block + 1, 2 * block - 1, 2 * block, 3 * block + 2}) {
      for (const Format accumulator : accumulators_for(mode.inputs[0], mode.unit)) {
        for (int round = 0; round < 4; ++round) {
          const int rows = 48 / sample_step() + 1;
          const Matrix a = dice.matrix(dice.pick(mode.inputs), rows, k, round == 0);
          const Matrix b = dice.matrix(dice.pick(mode.inputs), rows, k, round == 0);
          require_model_bits(
              a, b, starting_values(dice, a, b, {preset.name, accumulator}), preset.name,
              model::unit_of(preset.name, named(a.format), named(b.format), named(accumulator)));
        }
      }
    }
  }
}

TEST_CASE("custom presets agree with the model") {
  Dice dice(2);
  for (int round = 0; round < 400 / sample_step(); ++round) {
    const auto format =
        dice.pick<Format>({Format::e4m3, Format::e5m2, Format::fp16, Format::bf16, Format::tf32});
    const Format accumulator = dice.pick(accumulators_for(format));
    const Unit unit{dice.one_in(8) ? max_block : dice.between(1, 40),
                    dice.between(1, max_term_bits),
                    dice.between(1, 23),
                    dice.pick<int>({-300, -132, -20, 0, 300}),
                    std::nullopt,
                    dice.one_in(4)};
    const std::string preset = custom_preset(unit).name;
    const int k = dice.between(1, 3 * unit.block);
    const Matrix a = dice.matrix(format, 12, k, dice.one_in(8));
    const Matrix b = dice.matrix(format, 12, k);
    require_model_bits(a, b, starting_values(dice, a, b, {preset, accumulator}), preset,
                       {named(format), named(format), named(accumulator), unit.block,
                        unit.term_bits, unit.result_bits, unit.floor, unit.late_c});
  }
}

TEST_CASE("a trace shows each alignment and what it loses") {
  const auto trace = trace_dot(row_of(Format::fp16, {-0x1p13, -0.5, -0.25, -0.125, 0}),
                               row_of(Format::fp16, {0x1p10, 1, 1, 1, 3}),
                               row_of(Format::fp32, {0x1p23}), 0, {"hopper"});
  REQUIRE(trace.size() == 1);
  const TraceStep& step = trace[0];
  CHECK(step.exponent == 23);
  REQUIRE(step.terms.size() == 6);
  CHECK_FALSE(step.terms[0].k.has_value());
  CHECK(step.terms[0].kept == 0x1p23);
  CHECK(step.terms[3].kept == -0.25);
  CHECK(step.terms[4].k == 3);
  CHECK(step.terms[4].exponent == -3);
  CHECK(step.terms[4].value == -0.125);
  CHECK(step.terms[4].kept == 0);
  CHECK_FALSE(step.terms[5].exponent.has_value());
  CHECK(step.sum == -0.75);
  CHECK(step.code == bits(-0.75F));
}

TEST_CASE("a trace adds up, visits every k once and ends in the result") {
  const Preset preset = GENERATE(from_range(presets()));
  const Format format = GENERATE(false, true) ? Format::fp16 : preset.modes[0].inputs[0];
  if (preset.find_mode(format, format) == nullptr) return;
  Dice dice(3);
  const Matrix a = dice.matrix(format, 8, 70);
  const Matrix b = dice.matrix(format, 8, 70);
  const Matrix d = dot(a, b, {}, {preset.name}).d;
  for (std::int64_t row = 0; row < a.rows; ++row) {
    const auto trace = trace_dot(a, b, {}, row, {preset.name});
    std::vector<int> visits(70);
    for (const TraceStep& step : trace) {
      double sum = 0;
      for (const TraceTerm& term : step.terms) {
        sum += term.kept;
        if (!term.k) continue;
        ++visits.at(*term.k);
        REQUIRE(term.value == a.value(row, *term.k) * b.value(row, *term.k));
      }
      // What AMD's parts lose is missing too. The sums of its first two generations outgrow a
      // double.
      for (const TracePart& part : step.parts)
        sum += preset.name == "rdna3" ? part.kept : part.kept - part.value;
      if (preset.mode(format, format).unit.term_bits != 0) REQUIRE(sum == step.sum);
    }
    CHECK(visits == std::vector<int>(70, 1));
    CHECK(trace.back().code == d.code(0, row));
  }
}

TEST_CASE("dot refuses what does not fit together") {
  const Matrix a = row_of(Format::bf16, {1, 2});
  CHECK_THAT(refusal([&] { dot(a, row_of(Format::bf16, {1}), {}, {}); }), Contains("[1, 1]"));
  CHECK_THAT(refusal([&] { dot(a, a, row_of(Format::fp32, {1, 2}), {}); }), Contains("C is"));
  CHECK_THAT(refusal([&] { dot(a, a, row_of(Format::fp16, {1}), {}); }), Contains("fp16"));
  CHECK_THAT(refusal([&] { dot(a, a, {}, {"ada", Format::bf16}); }), Contains("fp32 or fp16"));
  CHECK_THAT(refusal([&] { trace_dot(a, a, {}, 1, {}); }), Contains("no row 1"));
  CHECK_THAT(refusal<UnsupportedFeatureError>([&] { dot(a, a, {}, {"ada", Format::fp16}); }),
             Contains("bf16"));
}
