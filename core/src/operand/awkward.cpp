#include "operand/awkward.h"

#include <algorithm>
#include <array>

#include "mmaemu/generate.h"
#include "numerics/matrices.h"
#include "support/memory.h"

namespace mmaemu::detail {

Matrix awkward_operand(Format format, std::int64_t rows, std::int64_t k, bool k_major,
                       Random& random, bool with_non_finite) {
  const FormatInfo& layout = info(format);
  const std::uint32_t largest = layout.largest_code;
  const std::uint32_t binade = 1U << (layout.fraction_bits + layout.ignored_bits);
  const std::array ceilings{largest, largest / 2, largest / 4 * 3,
                            std::max(largest / 4, 2 * binade) - binade, 2 * binade};
  const auto code_at = [&](std::int64_t row, std::int64_t place) -> std::uint32_t {
    const std::uint64_t bits = random.next();
    const std::uint32_t sign = bits % 2 * layout.sign_bit();
    const std::uint32_t zero = layout.is_fnuz ? 0 : sign;
    if (with_non_finite && layout.has_nan() && row == 1 && (place == 3 || place == k - 1))
      return sign | (largest + (1U << layout.ignored_bits));
    if (row == 2 && place >= 32) return zero;
    const std::uint32_t ceiling = ceilings.at(row % ceilings.size());
    const std::uint32_t span = row % 2 == 0 ? ceiling : std::min(ceiling, 6 * binade);
    const auto magnitude = static_cast<std::uint32_t>(ceiling - (bits >> 8) % (span + 1));
    return magnitude == 0 ? zero : sign | magnitude;
  };
  if (k_major) return build_matrix(format, rows, k, code_at);
  return build_matrix(format, k, rows,
                      [&](std::int64_t place, std::int64_t row) { return code_at(row, place); })
      .transposed();
}

Extras awkward_extras(Recipe recipe, std::int64_t m, std::int64_t n, std::int64_t k,
                      Random& random) {
  const RecipeInfo& rule = info(recipe);
  const auto scales = [&](std::int64_t lines) {
    const std::int64_t blocks = rule.block != 0 ? divide_up(k, rule.block) : 1;
    if (rule.scale_format != Format::ue8m0)
      return random_matrix(lines, blocks, rule.scale_format, random.next());
    return build_matrix(Format::ue8m0, lines, blocks,
                        [&](std::int64_t, std::int64_t) { return 117 + random.next() % 20; });
  };
  Extras extras{.bias = random_matrix(1, n, Format::bf16, random.next()),
                .c = random_matrix(m, n, Format::fp32, random.next())};
  if (recipe == Recipe::tensorwise) return extras;
  (rule.block != 0 ? extras.block_scales_a : extras.row_scales) = scales(m);
  (rule.block != 0 ? extras.block_scales_b : extras.column_scales) = scales(n);
  return extras;
}

}  // namespace mmaemu::detail
