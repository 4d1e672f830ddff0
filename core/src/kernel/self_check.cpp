#include "kernel/self_check.h"

#include <fmt/format.h>

#include <array>

#include "kernel/reference.h"
#include "kernel/tile_driver.h"
#include "numerics/float_mode.h"
#include "support/memory.h"
#include "support/random.h"

namespace mmaemu::detail {
namespace {

/// Each row has its own ceiling, so that some are mostly subnormals and zeros. Row 1 ends in a code
/// that is not finite.
Matrix awkward_codes(Format format, std::int64_t rows, std::int64_t k, bool k_major,
                     Random& random) {
  const auto code_at = [&](std::int64_t row, std::int64_t place) {
    const std::uint32_t largest = info(format).largest_code;
    if (row == 1 && place == k - 1) return largest + 1;
    const auto bits = static_cast<std::uint32_t>(random.next());
    return (bits & 0x80) | (bits >> 8) % ((largest >> (row % 3 * 2)) + 1);
  };
  if (k_major) return build_matrix(format, rows, k, code_at);
  return build_matrix(format, k, rows,
                      [&](std::int64_t place, std::int64_t row) { return code_at(row, place); })
      .transposed();
}

std::optional<std::string> compare(const MicroKernel& kernel, const Plan& plan, const Matrix& a,
                                   const Matrix& b) {
  const NewMatrix out = allocate_matrix(plan.epilogue().format, a.rows, b.rows);
  const Gemm gemm{&plan, a, b, out.data};
  const TileShape shape{static_cast<int>(a.rows), static_cast<int>(b.rows)};
  TileDriver(gemm, kernel, shape).run({0, 0, shape.rows, shape.columns}, [](std::int64_t) {});

  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t column = 0; column < b.rows; ++column) {
      const std::uint32_t expected = output_code(gemm, reference_accumulator(gemm, row, column));
      if (out.matrix.code(row, column) == expected) continue;
      return fmt::format("blocks of {}, output ({}, {}) of [{}, {}] is {:#x}, not {:#x}",
                         plan.unit().block, row, column, a.rows, b.rows,
                         out.matrix.code(row, column), expected);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> self_check(const MicroKernel& kernel) {
  constexpr std::array outputs{Format::bf16, Format::e4m3, Format::fp16, Format::e5m2};
  const DefaultFloatMode float_mode;
  Random random(1);
  // With one row short of three groups, every instance of the micro-kernel runs.
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const bool slow = index >= 2;
    const Problem problem{.m = 3 * kernel.group_rows - 1,
                          .n = kernel.panel_width + 1,
                          .k = 140,
                          .a_format = index < 2 ? Format::e4m3 : Format::e5m2,
                          .b_format = index % 3 == 0 ? Format::e4m3 : Format::e5m2};
    const Matrix a = awkward_codes(problem.a_format, problem.m, problem.k, true, random);
    const Matrix b = awkward_codes(problem.b_format, problem.n, problem.k, index % 3 != 1, random);
    GemmOptions options{
        .preset = fmt::format("block={},term=13,result=13,chunk=128", 16 << (index % 2)),
        .fast = !slow};
    if (auto failure = compare(kernel, plan_gemm(problem, options).plan, a, b)) return failure;
    options.out_dtype = outputs[index];
    options.scale_a = 0x1.3p-12F;
    if (auto failure = compare(kernel, plan_gemm(problem, options).plan, a, b)) return failure;
  }
  return std::nullopt;
}

}  // namespace mmaemu::detail
