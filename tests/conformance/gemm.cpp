// Whole GEMMs on every backend, against the model.
#include <cmath>

#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;

namespace {

Codes model_gemm(const Matrix& a, const Matrix& b, const GemmOptions& options) {
  const model::Unit unit = model::unit_of(options.preset, named(a.format), named(b.format));
  const bool has_chunks = unit.term_bits == 13 && !options.fast;
  const SplitK split = split_of(options);
  Codes out;
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t column = 0; column < b.rows; ++column) {
      const std::uint32_t sum =
          model::accumulate(unit, row_codes(a, row), row_codes(b, column), has_chunks ? 128 : 0,
                            split.count, std::string(name(split.scheme)));
      out.push_back(options.accumulate
                        ? sum
                        : model::epilogue(sum, bits(options.scale_a), bits(options.scale_b),
                                          bits(options.scale_result), named(options.out_dtype)));
    }
  }
  return out;
}

void require_model_bits(const Matrix& a, const Matrix& b, const GemmOptions& options) {
  require_from_every_backend(a, b, options, model_gemm(a, b, options));
}

/// Row i is `lead`, then code i.
Matrix every_code(Format format, Codes lead, int step) {
  Codes codes;
  lead.push_back(0);
  for (lead.back() = 0; lead.back() < 256; lead.back() += step) {
    codes.insert(codes.end(), lead.begin(), lead.end());
  }
  return matrix_of(format, std::ssize(codes) / std::ssize(lead), std::ssize(lead), codes);
}

Format any_fp8(Dice& dice) { return dice.one_in(2) ? Format::e4m3 : Format::e5m2; }

Format any_output(Dice& dice) {
  return dice.pick<Format>({Format::fp32, Format::bf16, Format::fp16, Format::e4m3, Format::e5m2});
}

}  // namespace

TEST_CASE("every pair of FP8 codes, alone and beside a product that cuts it") {
  const Format a_format = GENERATE(Format::e4m3, Format::e5m2);
  const Format b_format = GENERATE(Format::e4m3, Format::e5m2);
  const int step = sample_step() | 1;
  require_model_bits(every_code(a_format, {}, step), every_code(b_format, {}, 1), {"hopper", true});
  // The two leading products cancel, and leave E = 8.
  const Codes a_lead{encode(16, a_format), encode(-16, a_format)};
  const Codes b_lead{encode(16, b_format), encode(16, b_format)};
  require_model_bits(every_code(a_format, a_lead, step), every_code(b_format, b_lead, 1),
                     {"ada", true});
}

TEST_CASE("K around each block, chunk and tile edge") {
  const auto [preset, splitk] =
      GENERATE(table<std::string, std::string>({{"hopper", "1"},
                                                {"hopper", "2,contiguous"},
                                                {"hopper", "3,contiguous"},
                                                {"ada", "1"},
                                                {"ada", "2,serial"},
                                                {"ada", "3,serial"},
                                                {"ada", "2,pairwise"},
                                                {"ada", "5,pairwise"}}));
  const bool fast = GENERATE(false, true);
  Dice dice(4);
  for (const int edge : {2, 16, 32, 48, 64, 96, 128, 192, 256, 320, 384, 512, 640}) {
    for (int k = edge - 1; k <= edge + 1; ++k) {
      require_model_bits(dice.matrix(any_fp8(dice), 3, k), dice.matrix(any_fp8(dice), 3, k),
                         {preset, fast, parse_splitk(splitk)});
    }
  }
}

TEST_CASE("every number of splits up to 33 is combined in the model's order") {
  const auto [preset, scheme] = GENERATE(table<std::string, Scheme>(
      {{"ada", Scheme::serial}, {"ada", Scheme::pairwise}, {"hopper", Scheme::contiguous}}));
  Dice dice(5);
  for (int count = 2; count <= 33; count += sample_step()) {
    // Tiles of very different sizes make the order of the additions show.
    const int k = dice.between(64, 160 * count);
    const auto tiled = [&](int rows) {
      Codes codes;
      for (int row = 0; row < rows; ++row) {
        const Codes tiles = all_codes(dice.matrix(Format::e5m2, k / 64 + 1, 64));
        codes.insert(codes.end(), tiles.begin(), tiles.begin() + k);
      }
      return matrix_of(Format::e5m2, rows, k, codes);
    };
    const Matrix a = tiled(4);
    require_model_bits(a, tiled(4), {preset, dice.one_in(2), SplitK{count, scheme}});
  }
}

TEST_CASE("seeded GEMMs with scales, every output type, NaN and Inf") {
  Dice dice(6);
  for (int round = 0; round < 600 / sample_step(); ++round) {
    const bool ada = dice.one_in(2);
    const Scheme ada_scheme = dice.one_in(2) ? Scheme::serial : Scheme::pairwise;
    const GemmOptions options{ada ? "ada" : "hopper",
                              dice.one_in(2),
                              SplitK{dice.between(1, 4), ada ? ada_scheme : Scheme::contiguous},
                              any_output(dice),
                              dice.scale(),
                              dice.scale(),
                              dice.scale(),
                              dice.one_in(8)};
    const int k = dice.one_in(3) ? dice.between(1, 400) : dice.between(1, 8);
    const int n = dice.between(1, 36);
    const bool non_finite = dice.one_in(3);
    const Matrix a = dice.matrix(any_fp8(dice), 3, k, non_finite);
    require_model_bits(a, dice.matrix(any_fp8(dice), n, k, non_finite), options);
  }
}

TEST_CASE("GEMMs on every preset of NVIDIA's and input format") {
  const Preset preset = GENERATE(from_range(nvidia_presets()));
  Dice dice(7);
  for (const PresetMode& mode : preset.modes) {
    for (int round = 0; round < 6; ++round) {
      GemmOptions options{preset.name, !mode.slow_chunk || dice.one_in(2), {}, any_output(dice)};
      if (!mode.schemes.empty())
        options.splitk = SplitK{dice.between(1, 4), dice.pick(mode.schemes)};
      const int k = dice.between(1, 400);
      const Matrix a = dice.matrix(dice.pick(mode.inputs), 3, k, round == 0);
      const Matrix b = dice.matrix(dice.pick(mode.inputs), 4, k);
      CAPTURE(preset.name, named(a.format), k);
      require_model_bits(a, b, options);
    }
  }
}

TEST_CASE("K = 0 gives +0 with no epilogue, and no rows or columns give nothing") {
  const Format output = GENERATE(Format::fp32, Format::bf16, Format::e4m3);
  const GemmOptions options{"ada", false, SplitK{3, Scheme::pairwise}, output, NAN, -1.0F, NAN};
  Dice dice(8);
  const auto empty = [&](int rows, int k) { return dice.matrix(Format::e4m3, rows, k); };
  require_from_every_backend(empty(7, 0), empty(40, 0), options, Codes(280, 0));
  require_from_every_backend(empty(0, 5), empty(3, 5), options, {});
  require_from_every_backend(empty(3, 5), empty(0, 5), options, {});
}

TEST_CASE("infinities of both signs give NaN, even from different splits") {
  std::vector<double> a(256, 1);
  std::vector<double> b(256, 1);
  a[0] = HUGE_VAL;
  const GemmOptions options{"hopper", false, SplitK{2, Scheme::contiguous}};
  const auto require = [&](std::uint32_t expected) {
    require_from_every_backend(row_of(Format::e5m2, a), row_of(Format::e5m2, b), options,
                               {expected});
  };
  require(0x7F800000);
  b[0] = -0x1p-16;
  require(0xFF800000);
  b[255] = HUGE_VAL;
  require(0x7FFFFFFF);
  b[255] = 1;
  b[0] = 0;
  require(0x7FFFFFFF);
}
