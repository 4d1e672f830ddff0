#include "mmaemu/generate.h"

#include "support/memory.h"
#include "support/random.h"

namespace mmaemu {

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

}  // namespace mmaemu
