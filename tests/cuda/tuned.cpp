// Each tuned kernel against the CPU, on the plans that are its own and at the limits of its method.
#include "cuda/launch.h"
#include "mmaemu/scaled_mm.h"
#include "numerics/matrices.h"
#include "operand/awkward.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;

namespace {

struct Case {
  Format a;
  Format b;
  GemmOptions options;
};

std::string unit_text(int block, int term, int result, int chunk) {
  return custom_preset({block, term, result, -133}, chunk).name;
}

Case fp8_case(const cuda::Kernel& kernel, Dice& dice) {
  const bool is_tensor = kernel.engine == cuda::Engine::tensor;
  const int term = is_tensor || dice.one_in(2) ? 13 : dice.between(1, 13);
  const auto format = [&] { return is_tensor || dice.one_in(2) ? Format::e4m3 : Format::e5m2; };
  const int result = dice.one_in(2) ? term : dice.between(1, term);
  Case found{format(), format(), {unit_text(kernel.block, term, result, 32 * dice.between(1, 10))}};
  if (dice.one_in(3))
    found.options.recipe = dice.one_in(2) ? Recipe::blockwise : Recipe::blockwise_cutlass;
  return found;
}

Case wide_case(const cuda::Kernel& kernel, Dice& dice) {
  using enum Format;
  if (kernel.group > 1) {
    const auto recipe = dice.pick<Recipe>({Recipe::nvfp4, Recipe::mxf4, Recipe::mxf4_16});
    return {e2m1, e2m1, {.preset = "blackwell_native", .recipe = recipe}};
  }
  const std::string unit =
      unit_text(kernel.block, dice.between(23, 27), 23, kernel.depth * dice.between(1, 3));
  if (kernel.format) return {*kernel.format, *kernel.format, {unit}};
  const std::vector narrow{e4m3, e5m2, e3m2, e2m3, e2m1};
  const std::string preset = kernel.block == 32 ? "blackwell_native" : "rubin_k64";
  if (dice.one_in(2))
    return {dice.pick(narrow), dice.pick(narrow), {.preset = preset, .recipe = Recipe::mx}};
  if (dice.one_in(2)) return {e4m3, e5m2, {.preset = unit, .recipe = Recipe::blockwise}};
  return {dice.pick(narrow), dice.pick(narrow), {unit}};
}

/// Each row has a few binades below 2^top, or else all those that a float's last place reaches.
Matrix below(int top, Format format, std::int64_t rows, std::int64_t k, Dice& dice) {
  int spread = 0;
  int zeros = 0;
  int negatives = 0;
  return detail::build_matrix(format, rows, k, [&](std::int64_t, std::int64_t place) {
    if (place == 0) {
      spread = dice.pick<int>({0, 3, 12, 26});
      zeros = dice.pick<int>({0, 0, 1, 7});
      negatives = dice.pick<int>({0, 4, 4, 8});
    }
    const double fraction = dice.pick<double>({1, 2 - 0x1p-7, 1 + dice.word() * 0x1p-32});
    const double size = std::ldexp(fraction, top - dice.between(0, spread));
    return encode(
        (dice.between(1, 8) <= zeros ? 0 : size) * (dice.between(1, 8) <= negatives ? -1 : 1),
        format);
  });
}

/// Pairs of largest exponents: usual ones, and some on either side of each limit of cuda:wide.
std::pair<int, int> any_tops(Dice& dice) {
  const auto [a, b] = dice.pick<std::pair<int, int>>(
      {{0, 0}, {3, -9}, {40, 40}, {62, 62}, {124, -60}, {-100, 10}, {-62, -62}, {-52, -52}});
  return {a + dice.between(-3, 2), b + dice.between(-3, 2)};
}

Matrix scales_near(int top, const Matrix& like, Dice& dice) {
  return detail::build_matrix(Format::ue8m0, like.rows, like.columns, [&](auto, auto) {
    if (dice.one_in(200)) return dice.pick<int>({0, 254, 255});
    return std::clamp(127 + top - dice.between(0, 9), 0, 254);
  });
}

void add_extras(Case& made, std::int64_t m, std::int64_t n, std::int64_t k,
                std::pair<int, int> tops, Dice& dice) {
  GemmOptions& options = made.options;
  detail::Random random(dice.word());
  const Recipe recipe = options.recipe.value_or(Recipe::tensorwise);
  Extras& extras = options.extras = detail::awkward_extras(recipe, m, n, k, random);
  if (extras.block_scales_a && extras.block_scales_b &&
      info(recipe).scale_format == Format::ue8m0) {
    extras.block_scales_a = scales_near(tops.first, *extras.block_scales_a, dice);
    extras.block_scales_b = scales_near(tops.second, *extras.block_scales_b, dice);
  }
  extras.bias.reset();
  extras.c =
      detail::build_matrix(Format::fp32, m, n, [&](auto, auto) { return bits(dice.scale()); });
  options.fast = dice.one_in(2);
  if (dice.one_in(3)) return;
  extras.c.reset();
  if (info(recipe).stage == ScaleStage::chain || dice.one_in(2)) return;

  SplitK split{dice.between(1, 4), Scheme::contiguous};
  if (is_16_bit(made.a) && options.fast) {
    split.merge = static_cast<Merge>(dice.between(0, 2));
    split.k_order = static_cast<KOrder>(dice.between(0, 4));
    options.out_dtype = dice.pick<Format>({made.a, Format::fp32});
  } else if (options.preset != "rubin_k64") {
    split.scheme = dice.pick<Scheme>({Scheme::contiguous, Scheme::serial, Scheme::pairwise});
  }
  options.splitk = split;
}

}  // namespace

TEST_CASE("each tuned kernel, at its tile's edges and its range's, in either layout", "[cuda]") {
  const auto index = GENERATE(range<std::size_t>(1, cuda::all_kernels().size()));
  const cuda::Kernel& kernel = cuda::all_kernels()[index];
  const GpuReport& gpu = cuda::PresentGpu::at(0).facts;
  if (const auto lack = gpu_lacks(kernel.engine, gpu.capability)) {
    WARN("not tested: " << *lack);
    return;
  }
  Dice dice(index);
  const int rounds = std::max((kernel.rows > 8 ? 16 : 160) / sample_step(), 1);
  for (int round = 0; round < rounds;) {
    Case made = (kernel.engine == cuda::Engine::wide ? wide_case : fp8_case)(kernel, dice);
    const int m = round == 0 ? kernel.rows + 1 : dice.between(1, std::min(kernel.rows, 24));
    const int n = dice.one_in(4) ? kernel.columns + 1 : dice.between(1, 24);
    const int k =
        dice.one_in(3) ? 16 * dice.between(1, 10) : dice.between(1, kernel.rows > 8 ? 200 : 600);
    const auto tops = any_tops(dice);
    const auto operand = [&](Format format, int lines, int top) {
      const Matrix codes = info(format).exponent_bits == 8 && !dice.one_in(8)
                               ? below(top, format, lines, k, dice)
                               : dice.matrix(format, lines, k, dice.one_in(4));
      return dice.one_in(3) ? column_major(codes) : codes;
    };
    const Matrix a = operand(made.a, m, tops.first);
    const Matrix b = operand(made.b, n, tops.second);
    add_extras(made, m, n, k, tops, dice);
    const GemmOptions& options = made.options;
    const Plan plan = plan_for(a, b, options);
    if (engine_lacks(kernel.engine, plan) || !kernel.fits(plan, gpu)) continue;
    CAPTURE(kernel.function, round, options.preset, named(a.format), named(b.format), m, n, k);
    CAPTURE(options.fast, to_string(split_of(options)), name(plan.inputs().recipe),
            plan.inputs().c);
    require_same_bits(multiply(a, b, options, kernel.function),
                      all_codes(scaled_mm(a, b.transposed(), options, {"cpu"}).output));
    ++round;
  }
}

TEST_CASE("every unit of NVIDIA's has a tuned kernel, but those of mma.sync's FP8", "[cuda]") {
  for (const Preset& preset : nvidia_presets()) {
    for (const PresetMode& mode : preset.modes) {
      for (const Format format : mode.inputs) {
        const Plan plan = plan_gemm({8, 8, 256, format, format}, {preset.name, true}).plan;
        CAPTURE(preset.name, named(format));
        CHECK(mode.unit.late_c ==
              (engine_lacks(cuda::Engine::tiled, plan) && engine_lacks(cuda::Engine::wide, plan)));
      }
    }
  }
}
