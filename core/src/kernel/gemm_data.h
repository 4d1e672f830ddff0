// A plan with its data, and how one element of each input is found.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "mmaemu/matrix.h"
#include "mmaemu/plan.h"
#include "numerics/epilogue.h"
#include "operand/compressed_elements.h"

namespace mmaemu::detail {

EpilogueConstants constants_of(const Epilogue& epilogue);
EpilogueConstants constants_of(const Plan& plan);

/// The least E of a step, with the plan's accumulator.
inline int floor_of(const Plan& plan) {
  const Unit& unit = plan.unit();
  return plan.schedule().accumulator == Format::fp16 ? unit.fp16_floor.value_or(unit.floor)
                                                     : unit.floor;
}

/// The row of block scales that serves one of an operand's `lines`.
inline std::int64_t scale_row(const Matrix& scales, std::int64_t lines, std::int64_t line) {
  return scales.rows == lines ? line : line / lines_in_scale_tile;
}

/// A row of A, or a column of B, is a *line*.
enum class Side { a, b };

/// Both operands have K along their rows: b is [N, K].
struct Gemm {
  const Plan* plan;
  Matrix a;
  Matrix b;
  std::byte* out;
  /// a and b have traded places, with their block scales. The output and what the epilogue takes
  /// have not.
  bool exchanged = false;
  Extras extras;
  DeviceScales device_scales;

  [[nodiscard]] EpilogueConstants epilogue() const { return constants_of(*plan); }
  [[nodiscard]] const Matrix& operand(Side side) const { return side == Side::a ? a : b; }
  [[nodiscard]] unsigned char* output_at(std::int64_t row, std::int64_t column) const {
    return reinterpret_cast<unsigned char*>(out) +
           (exchanged ? column * a.rows + row : row * b.rows + column) *
               info(plan->epilogue().format).bytes;
  }

  /// The place in K of an element that A stores.
  [[nodiscard]] std::int64_t k_of_stored(std::int64_t row, std::int64_t index) const {
    return extras.a_positions ? detail::k_of_stored(*extras.a_positions, row, index) : index;
  }
  /// Of the operand as it would be without compression. Nothing if the element was dropped.
  [[nodiscard]] std::optional<std::uint32_t> code(Side side, std::int64_t line,
                                                  std::int64_t k) const;
  /// These two are for a recipe with blocks; but the value is 1 for any other.
  [[nodiscard]] std::uint32_t block_scale_code(Side side, std::int64_t line, std::int64_t k) const;
  [[nodiscard]] float block_scale(Side side, std::int64_t line, std::int64_t k) const;
  /// The element's exact value times its block's scale. 0 if it was dropped.
  [[nodiscard]] double scaled_value(Side side, std::int64_t line, std::int64_t k) const;
  /// What the epilogue takes.
  [[nodiscard]] float line_scale(Side side, std::int64_t line) const;
  [[nodiscard]] float bias(std::int64_t column) const;
  /// +0 without a starting accumulator.
  [[nodiscard]] float start(std::int64_t row, std::int64_t column) const;
};

/// Visits one operand, and then the extras that have something for each of its lines.
template <class Visit>
void for_each_input(Gemm& gemm, Side side, Visit visit) {
  Extras& all = gemm.extras;
  const std::array of_a{&all.row_scales, &all.block_scales_a, &all.a_positions, &all.c};
  const std::array of_b{&all.column_scales, &all.block_scales_b, &all.b_tables, &all.bias};
  visit(side == Side::a ? gemm.a : gemm.b);
  for (std::optional<Matrix>* extra : side == Side::a ? of_a : of_b) {
    if (*extra) visit(**extra);
  }
}

/// Checks the shapes and formats of a [M, K], b [K, N] and the extras against the plan, and reads
/// no element. The result has no output yet.
Gemm bind_operands(const Plan& plan, const Matrix& a, const Matrix& b, const Extras& extras = {});

/// The same for data on the host, whose positions are checked too.
Gemm bind_host_operands(const Plan& plan, const Matrix& a, const Matrix& b, const Extras& extras);

/// Evenly spaced rows, or columns, of the output.
struct LineRange {
  std::int64_t first;
  std::int64_t count;
  std::int64_t step = 1;
};

Matrix rows_in(Matrix matrix, const LineRange& range);

/// The data of some outputs, which are as a GEMM of their own. Its plan is still the whole one's.
/// Throws what Plan::part() does.
Gemm part_of(const Gemm& gemm, const LineRange& rows, const LineRange& columns);

}  // namespace mmaemu::detail
