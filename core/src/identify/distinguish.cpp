#include <algorithm>

#include "mmaemu/diff.h"
#include "mmaemu/identify.h"
#include "numerics/matrices.h"
#include "support/random.h"

namespace mmaemu {
namespace {

constexpr std::int64_t witness_lines = 128;
/// That of the longest instruction, so that a GPU can run each output as one.
constexpr std::int64_t witness_depth = 64;

/// Finite codes, spread evenly over up to 24 binades around 1, so that every alignment loses bits.
Matrix spread_operand(Format format, detail::Random& random) {
  const FormatInfo& layout = info(format);
  const int fraction = layout.fraction_bits + layout.ignored_bits;
  const auto least = static_cast<std::uint32_t>(std::max(layout.bias() - 12, 0)) << fraction;
  const std::uint32_t most = std::min(
      layout.largest_code, (static_cast<std::uint32_t>(layout.bias() + 12) << fraction) - 1);
  return detail::build_matrix(
      format, witness_lines, witness_depth, [&](std::int64_t, std::int64_t) {
        const std::uint64_t bits = random.next();
        const auto magnitude = static_cast<std::uint32_t>(least + (bits >> 1) % (most - least + 1));
        if (magnitude == 0 && layout.is_fnuz) return magnitude;
        return static_cast<std::uint32_t>(bits % 2 * layout.sign_bit()) |
               magnitude >> layout.ignored_bits << layout.ignored_bits;
      });
}

Format shared_format(const Preset& first, const Preset& second) {
  for (const Format format : {Format::e4m3, Format::e4m3fnuz, Format::bf16, Format::fp16}) {
    if (first.find_mode(format, format) != nullptr && second.find_mode(format, format) != nullptr)
      return format;
  }
  // The second then refuses, and names its own.
  return first.modes[0].inputs[0];
}

}  // namespace

Witness distinguish(const std::string& first_preset, const std::string& second_preset,
                    std::optional<Format> given) {
  const Format format =
      given ? *given : shared_format(parse_preset(first_preset), parse_preset(second_preset));
  const auto plan_on = [&](const std::string& preset) {
    return plan_gemm({witness_lines, witness_lines, witness_depth, format, format},
                     {.preset = parse_preset(preset).name, .fast = true})
        .plan;
  };
  const Plan first = plan_on(first_preset);
  const Plan second = plan_on(second_preset);
  detail::Random random(0);
  Witness witness{spread_operand(format, random), spread_operand(format, random)};
  const auto output_of = [&](const Plan& plan) {
    const detail::NewMatrix out =
        detail::allocate_matrix(Format::fp32, witness_lines, witness_lines);
    run_gemm(plan, witness.a, witness.b.transposed(), {out.data, output_bytes(plan)});
    return out.matrix;
  };
  witness.first_output = output_of(first);
  witness.second_output = output_of(second);
  witness.differing = diff(witness.first_output, witness.second_output, 0).mismatches();
  return witness;
}

}  // namespace mmaemu
