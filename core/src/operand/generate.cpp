#include "mmaemu/generate.h"

#include <bit>
#include <cmath>

#include "numerics/matrices.h"
#include "support/random.h"

namespace mmaemu {
namespace {

/// The same for the same three numbers, and unrelated for any others.
std::uint64_t mixed(std::uint64_t seed, std::uint64_t first, std::uint64_t second) {
  return detail::Random(detail::Random(detail::Random(seed).next() + first).next() + second).next();
}

/// From 1 up to 2.5, by the low 20 bits.
double magnitude_of(std::uint64_t bits) {
  return 1 + 0x1.8p-20 * static_cast<double>(bits & 0xFFFFF);
}

}  // namespace

Matrix random_matrix(std::int64_t rows, std::int64_t columns, Format format, std::uint64_t seed,
                     std::uint32_t stream) {
  detail::Random random(detail::Random(detail::Random(seed).next() + stream).next());
  return detail::build_matrix(format, rows, columns, [&](std::int64_t, std::int64_t) {
    const std::uint64_t bits = random.next();
    int sum = -2 * 0xFFFF;
    for (int shift = 0; shift < 64; shift += 16) sum += static_cast<int>((bits >> shift) & 0xFFFF);
    return encode(sum * 0x1p-15, format);
  });
}

Matrix revealing_matrix(std::int64_t rows, std::int64_t columns, Format format, Recipe recipe,
                        std::uint64_t seed, std::uint32_t stream) {
  const RecipeInfo& rule = info(recipe);
  const bool is_b = stream != 0;
  const std::int64_t lines_per_scale =
      is_b && rule.stage == ScaleStage::chain ? lines_in_scale_tile : 1;
  const std::int64_t block = rule.block != 0 ? rule.block : max_dimension;
  // The unit of a block recipe takes a whole block as small or large.
  const std::int64_t small_run = rule.stage == ScaleStage::product ? block : 1;
  // Outputs are near 1, as a bias is.
  const int exponent =
      is_b ? -1 - static_cast<int>(std::bit_width(static_cast<std::uint64_t>(columns))) / 2 : 0;
  const std::uint64_t of_elements = mixed(seed, stream, 0);
  return detail::build_matrix(format, rows, columns, [&](std::int64_t row, std::int64_t k) {
    const std::uint64_t bits = mixed(of_elements, row, k);
    double value = std::ldexp(magnitude_of(bits), exponent);
    // Neighbouring scales differ, so that the wrong one shows.
    if (recipe != Recipe::tensorwise)
      value *= magnitude_of(mixed(of_elements + 1, row / lines_per_scale, k / block));
    // Small products have bits that one unit, or one split, cuts and another keeps. The ends of
    // each 16 elements stay large, since that is where a kernel loses products.
    const std::uint64_t smallness = mixed(of_elements + 2, row, k / small_run);
    const bool is_end = small_run == 1 && (k + 1) % 16 < 2;
    if (is_b && smallness % 4 == 0 && !is_end && k + 1 < columns)
      value = std::ldexp(value, -1 - static_cast<int>(smallness / 4 % 17));
    return encode(bits >> 63 != 0 ? -value : value, format);
  });
}

}  // namespace mmaemu
