// The product that a block of threads works on, and what all kernels do with its sums.
#pragma once

#include "cuda/kernels/terms.h"

namespace mmaemu::kernels {

class Product {
 public:
  /// Each block of threads has a tile of outputs.
  Product(const Arguments& given, unsigned tile_rows, unsigned tile_columns) : gemm(given) {
    unsigned block = gemm.first_block + block_index();
    while (block >= series().blocks) block -= gemm.series[series_++].blocks;
    const unsigned across = (gemm.columns + tile_columns - 1) / tile_columns;
    const unsigned down = (rows() + tile_rows - 1) / tile_rows;
    member_ = block / across / down;
    first_row = block / across % down * tile_rows;
    first_column = block % across * tile_columns;
  }

  [[nodiscard]] unsigned rows() const { return series().rows; }
  [[nodiscard]] bool has_output(unsigned row, unsigned column) const {
    return row < rows() && column < gemm.columns;
  }
  [[nodiscard]] const Encoding& encoding(Slot::Name slot) const {
    return gemm.layouts[slot].encoding;
  }

  [[nodiscard]] unsigned char* address(Slot::Name slot, unsigned line, long long k) const {
    const Layout& layout = gemm.layouts[slot];
    return series().data[slot] + member_ * series().spacing[slot] +
           ((line >> layout.line_shift) * layout.line_stride + k * layout.k_stride) *
               layout.encoding.bytes;
  }
  [[nodiscard]] unsigned code(Slot::Name slot, unsigned line, long long k) const {
    return code_at(address(slot, line, k), encoding(slot).bytes);
  }
  [[nodiscard]] Term term(Slot::Name slot, unsigned line, long long k) const {
    return unpack(code(slot, line, k), encoding(slot));
  }

  /// Of an element of A or B.
  [[nodiscard]] unsigned as_loaded(unsigned code, int bytes) const {
    return bytes == 4 ? detail::tf32_code(code, gemm.tf32_rounding) : code;
  }

  /// An element's value, or `otherwise` if the matrix is absent.
  [[nodiscard]] float value(Slot::Name slot, unsigned line, long long k, float otherwise) const {
    if (!gemm.has(slot)) return otherwise;
    const Term found = term(slot, line, k);
    if (found.non_finite != 0) return value_of(found.non_finite);
    const int last_place = found.exponent - found.fraction_bits;
    // Exact: each factor is a normal float, and so is the first product.
    const float magnitude = static_cast<float>(found.significand) *
                            float_of((last_place / 2 + 127) << 23) *
                            float_of((last_place - last_place / 2 + 127) << 23);
    return found.negative ? -magnitude : magnitude;
  }

  [[nodiscard]] bool scales_chains() const {
    return gemm.scale_block != 0 && !gemm.scales_products;
  }

  /// The total before the first addend is -0, to which adding changes nothing.
  [[nodiscard]] float merged(float total, float addend) const {
    return rounded(total + rounded(addend, gemm.addend), gemm.total);
  }

  void write_output(unsigned row, unsigned column, float accumulator) const {
    detail::EpilogueConstants epilogue = gemm.epilogue;
    epilogue.result_scale = value(Slot::result_scale, 0, 0, series().result_scale);
    const float scaled =
        detail::scale_accumulator(accumulator, value(Slot::row_scales, row, 0, series().scale_a),
                                  value(Slot::column_scales, column, 0, series().scale_b),
                                  value(Slot::bias, column, 0, epilogue.bias), epilogue);
    unsigned char* at = address(Slot::out, row, column);
    if (epilogue.bytes == 4) {
      *reinterpret_cast<unsigned*>(at) = detail::fp32_output(scaled, epilogue);
    } else if (epilogue.bytes == 2) {
      *reinterpret_cast<unsigned short*>(at) = detail::narrow_output(scaled, epilogue);
    } else {
      *at = detail::narrow_output(scaled, epilogue);
    }
  }

  const Arguments& gemm;
  unsigned first_row;
  unsigned first_column;

 private:
  [[nodiscard]] const Series& series() const { return gemm.series[series_]; }

  int series_ = 0;
  unsigned member_;
};

}  // namespace mmaemu::kernels
