// Matrices for tests, and seeded codes that reach the corners of the arithmetic.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "mmaemu/generate.h"
#include "mmaemu/matrix.h"

namespace testing {

using Codes = std::vector<std::uint32_t>;

inline std::string named(mmaemu::Format format) { return std::string(name(format)); }
inline std::uint32_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }

/// Slow builds set MMAEMU_TEST_SAMPLE=N to take one in N of the long loops' cases.
inline int sample_step() {
  const char* text = std::getenv("MMAEMU_TEST_SAMPLE");  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? std::stoi(text) : 1;
}

/// Row-major, in a buffer of the exact size, so that ASan sees any read past it.
inline mmaemu::Matrix matrix_of(mmaemu::Format format, std::int64_t rows, std::int64_t columns,
                                const Codes& codes) {
  const auto bytes = static_cast<std::size_t>(info(format).bytes);
  const auto buffer = std::make_shared<std::vector<std::byte>>(codes.size() * bytes);
  for (std::size_t i = 0; i < codes.size(); ++i)
    std::memcpy(&(*buffer)[i * bytes], &codes[i], bytes);
  return {buffer->data(), format, rows, columns, columns, 1, buffer};
}

inline mmaemu::Matrix row_of(mmaemu::Format format, const std::vector<double>& values) {
  Codes codes;
  codes.reserve(values.size());
  for (const double value : values) codes.push_back(encode(value, format));
  return matrix_of(format, 1, std::ssize(codes), codes);
}

inline Codes row_codes(const mmaemu::Matrix& matrix, std::int64_t row) {
  Codes codes(static_cast<std::size_t>(matrix.columns));
  for (std::int64_t k = 0; k < matrix.columns; ++k) codes[k] = matrix.code(row, k);
  return codes;
}

inline Codes all_codes(const mmaemu::Matrix& matrix) {
  Codes codes;
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t k = 0; k < matrix.columns; ++k) codes.push_back(matrix.code(row, k));
  }
  return codes;
}

/// The same matrix, stored by columns.
inline mmaemu::Matrix column_major(const mmaemu::Matrix& matrix) {
  return matrix_of(matrix.format, matrix.columns, matrix.rows, all_codes(matrix.transposed()))
      .transposed();
}

/// mt19937 is the same everywhere; the standard's distributions are not, so none is used.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}

  std::uint32_t word() { return static_cast<std::uint32_t>(engine_()); }
  int between(int least, int most) {
    return least + static_cast<int>(word() % static_cast<std::uint32_t>(most - least + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[word() % items.size()];
  }

  /// Most are near 1, and some are far from it, zero or not finite.
  float scale() {
    if (one_in(12)) return pick<float>({0.0F, -0.0F, HUGE_VALF, NAN, 0x1p-149F, 0x1p127F});
    const int exponent = one_in(4) ? between(1, 254) : between(115, 130);
    const std::uint32_t mask = one_in(2) ? 0x807FFFFF : 0x80700000;
    return std::bit_cast<float>((word() & mask) | static_cast<std::uint32_t>(exponent) << 23);
  }

  /// Each row draws its own range of magnitudes, share of zeros and mix of signs.
  mmaemu::Matrix matrix(mmaemu::Format format, std::int64_t rows, std::int64_t columns,
                        bool with_non_finite = false) {
    const mmaemu::FormatInfo& layout = info(format);
    const std::uint32_t top = layout.largest_code;
    const std::uint32_t binade = 1U << (layout.fraction_bits + layout.ignored_bits);
    Codes codes;
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto high = pick<std::uint32_t>({top, word() % top, top / 2 + binade, 2 * binade});
      const auto span = std::min(high, pick<std::uint32_t>({0, binade, 8 * binade, top}));
      const int zeros = pick<int>({0, 0, 1, 7});
      const int negatives = pick<int>({0, 4, 4, 4, 8});
      for (std::int64_t k = 0; k < columns; ++k) {
        std::uint32_t code = between(1, 8) <= zeros ? 0 : high - word() % (span + 1);
        if (with_non_finite && layout.has_nan() && one_in(2 * static_cast<int>(columns))) {
          code = one_in(4) ? layout.nan_code : top + (1U << layout.ignored_bits);
        }
        const bool is_negative = between(1, 8) <= negatives && (code != 0 || !layout.is_fnuz);
        codes.push_back(code | (is_negative ? layout.sign_bit() : 0));
      }
    }
    return matrix_of(format, rows, columns, codes);
  }

  /// As a model's data is.
  mmaemu::Matrix bell(mmaemu::Format format, std::int64_t rows, std::int64_t columns) {
    return random_matrix(rows, columns, format, word());
  }

 private:
  std::mt19937 engine_;
};

}  // namespace testing
