// What torch computes on a GPU between the products, and the fp32 product that stands in for CUDA
// cores. docs/models.md has the evidence. Values of 16 bits are widened first, and rounded after.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "mmaemu/gemm.h"

namespace mmaemu {

/// The last two take a number that the host gives, as in x + 0.1 and x / 3.
enum class Pointwise { exp, rsqrt, silu, plus, over };

/// Throws UnknownNameError.
Pointwise parse_pointwise(std::string_view text);

void pointwise(Pointwise function, std::span<float> values, double number = 0);

/// How a tensor lay on the GPU, whose lanes load its rows in aligned runs of 16 bytes.
struct RowLayout {
  std::int64_t columns;
  int element_bytes = 4;        ///< or 2
  std::int64_t first = 0;       ///< the elements from an aligned address to the first row
  std::int64_t step = columns;  ///< and from there to each next one
};

/// The sum or the mean of each row of row-major values. Returns false, and writes nothing, where
/// the order is not modelled: below 128 columns, or where several blocks of threads share a row.
[[nodiscard]] bool sum_rows(std::span<const float> values, const RowLayout& layout, bool is_mean,
                            std::span<float> sums);

/// Returns false, and changes nothing, above 1,024 columns.
[[nodiscard]] bool softmax_rows(std::span<float> values, std::int64_t columns);

/// cuBLAS's general epilogue: each accumulator becomes fma(alpha, itself, rn(beta * c)). An empty
/// c is left out.
void scale_and_add(std::span<float> accumulators, float alpha, std::span<const float> c,
                   float beta);

/// alpha * a [M, K] * b [K, N] + beta * c [M, N], all in fp32.
struct PortableProduct {
  Matrix a;
  Matrix b;
  std::span<float> out;  ///< row-major
  std::optional<Matrix> c;
  double alpha = 1;
  double beta = 1;
};

/// Each output is summed in fp64 in the order of k, and rounded once, so every host gives the same
/// bits. They are not those of a GPU. It runs on the CPU.
void run_portable(std::span<const PortableProduct> products, const RunOptions& options = {});

}  // namespace mmaemu
