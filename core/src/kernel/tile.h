// What a backend's worker is given: a rectangle of the output.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "mmaemu/matrix.h"
#include "mmaemu/plan.h"
#include "numerics/epilogue.h"

namespace mmaemu::detail {

/// A plan with its data. Both operands have K along their rows: b is [N, K]. The arithmetic treats
/// them alike.
struct Gemm {
  const Plan* plan;
  Matrix a;
  Matrix b;
  std::byte* out;
  bool exchanged = false;  ///< a and b have traded places, so `out` is column-major to them

  [[nodiscard]] EpilogueConstants epilogue() const {
    const Epilogue& planned = plan->epilogue();
    const FormatInfo& format = info(planned.format);
    return {.alpha = planned.alpha,
            .result_scale = planned.result_scale,
            .bytes = static_cast<unsigned>(format.bytes),
            .fraction_bits = static_cast<unsigned>(format.fraction_bits),
            .bias = static_cast<unsigned>(format.bias()),
            .overflow_code = format.largest_code + (format.bytes == 1 ? 0 : 1),
            .nan_code = format.nan_code};
  }

  [[nodiscard]] unsigned char* output_at(std::int64_t row, std::int64_t column) const {
    return reinterpret_cast<unsigned char*>(out) +
           (exchanged ? column * a.rows + row : row * b.rows + column) *
               info(plan->epilogue().format).bytes;
  }
};

/// Checks a [M, K] and b [K, N] against the plan. The result has no output yet.
Gemm bind_operands(const Plan& plan, const Matrix& a, const Matrix& b);

struct TileShape {
  int rows;
  int columns;
};

struct Tile {
  std::int64_t row;
  std::int64_t column;
  int rows;
  int columns;
};

/// Is told of products as they are finished, and may throw to abandon the tile.
using Heartbeat = std::function<void(std::int64_t products)>;

}  // namespace mmaemu::detail
