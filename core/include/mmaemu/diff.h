// Comparing two results bit for bit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "mmaemu/matrix.h"

namespace mmaemu {

struct Mismatch {
  std::int64_t index;  ///< in row-major order
  std::uint32_t x;
  std::uint32_t y;
  std::optional<std::uint32_t> ulps;  ///< none if either is NaN
};

struct Diff {
  std::int64_t elements = 0;
  std::int64_t zero_sign = 0;    ///< +0 against -0
  std::int64_t nan_payload = 0;  ///< NaNs with other bits
  std::int64_t value = 0;        ///< all other mismatches
  std::int64_t one_nan = 0;      ///< those of `value` in which one side is NaN
  std::uint32_t max_ulps = 0;    ///< this and the mean are over the rest of `value`
  double mean_ulps = 0;
  std::vector<Mismatch> first;

  [[nodiscard]] std::int64_t mismatches() const { return zero_sign + nan_payload + value; }
};

/// x and y must have one shape and one format. Lists at most `places` mismatches.
Diff diff(const Matrix& x, const Matrix& y, std::size_t places = 10);

}  // namespace mmaemu
