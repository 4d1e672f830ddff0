// A plan and its data, as a GEMM kernel gets them, and what those kernels do alike.
#pragma once

#include "cuda/kernels/device.h"

namespace mmaemu::kernels {

struct Encoding {
  int bytes;
  int fraction_bits;
  int ignored_bits;
  int bias;
  unsigned largest_code;
  bool has_infinity;
  unsigned sign_bit;
};

/// The rows of A, or the columns of B. Strides are in elements, which are aligned.
struct Lines {
  const unsigned char* data;
  long long count;
  long long line_stride;
  long long k_stride;
  Encoding encoding;

  [[nodiscard]] unsigned code(long long line, long long k) const {
    const unsigned char* at = data + (line * line_stride + k * k_stride) * encoding.bytes;
    if (encoding.bytes == 1) return *at;
    return encoding.bytes == 2 ? *reinterpret_cast<const unsigned short*>(at)
                               : *reinterpret_cast<const unsigned*>(at);
  }
};

/// A Schedule in a few numbers, so that a launch needs no memory for it.
struct Walk {
  unsigned k;
  unsigned tile_shift;
  unsigned first_tile_step;  ///< from one split to the next
  unsigned tile_stride;
  unsigned most_tiles;  ///< of one split
  unsigned chunk;
  int splits;
  int pair_distance;  ///< 0 if the splits are added one by one

  [[nodiscard]] int addends() const { return pair_distance != 0 ? pair_distance + 1 : splits; }

  /// An addend's first (0) or second (1) split; -1 if it has no second.
  [[nodiscard]] int split_of(int addend, int member) const {
    if (pair_distance == 0 || addend == 0) {
      return member == 1 ? -1 : (pair_distance == 0 ? addend : splits - 1);
    }
    const int split = addend - 1 + member * pair_distance;
    return member == 1 && split >= splits - 1 ? -1 : split;
  }

  [[nodiscard]] unsigned size_of(int split) const {
    const unsigned tiles = (k + (1U << tile_shift) - 1) >> tile_shift;
    const unsigned first = split * first_tile_step;
    if (first >= tiles) return 0;
    const unsigned whole = least(most_tiles - 1, (tiles - 1 - first) / tile_stride);
    const unsigned last_k = (first + whole * tile_stride) << tile_shift;
    return (whole << tile_shift) + least(1U << tile_shift, k - last_k);
  }

  [[nodiscard]] unsigned k_of(int split, unsigned index) const {
    const unsigned tile = split * first_tile_step + (index >> tile_shift) * tile_stride;
    return (tile << tile_shift) + (index & ((1U << tile_shift) - 1));
  }
};

struct Arguments {
  Lines a;
  Lines b;
  unsigned char* out;  ///< row-major
  Walk walk;
  int block;
  int term_bits;
  int result_bits;
  int floor;
  bool late_c;
  bool two_fp16_steps;
  detail::EpilogueConstants epilogue;
  /// The Extras. Each has no data if it is absent, and the vectors have one element in each line.
  Lines bias;
  Lines row_scales;
  Lines column_scales;
  Lines block_scales_a;
  Lines block_scales_b;
  Lines c;
  Lines a_positions;
  Lines b_tables;
  int group;
  unsigned scale_block;
  bool scales_products;  ///< otherwise block scales meet chains
  bool scales_in_turn;
  /// Only cuda:plain reads the rest. The walk of a sliced schedule has both slices as one split.
  bool is_sliced;
  unsigned remainder_tile;
  /// Each stands for a format, which is fp32 if it has 4 bytes.
  detail::EpilogueConstants accumulator;
  detail::EpilogueConstants addend;
  detail::EpilogueConstants total;
};

/// What is not finite among some terms, as a set.
enum NonFinite : unsigned { plus_infinity = 1, minus_infinity = 2, not_a_number = 3 };

inline float value_of(unsigned non_finite) {
  if (non_finite == not_a_number) return float_of(0x7FFFFFFF);
  return float_of(non_finite == plus_infinity ? 0x7F800000 : 0xFF800000);
}

/// significand * 2^(exponent - fraction_bits), unless it is not finite. As in core, neither
/// subnormals nor products are normalised.
struct Term {
  unsigned significand;
  int exponent;
  int fraction_bits;
  bool negative;
  unsigned non_finite;
};

inline Term unpack(unsigned code, const Encoding& encoding) {
  const unsigned sign = encoding.sign_bit;
  const unsigned magnitude = (code & (sign - 1)) >> encoding.ignored_bits;
  const unsigned largest = encoding.largest_code >> encoding.ignored_bits;
  const bool negative = (code & sign) != 0;
  if (magnitude > largest) {
    const bool is_infinite = encoding.has_infinity && magnitude == largest + 1;
    return {1, 0, 0, negative,
            is_infinite ? (negative ? minus_infinity : plus_infinity) : not_a_number};
  }
  // ue8m0 has no subnormal and no zero.
  if (encoding.fraction_bits == 0)
    return {1, static_cast<int>(magnitude) - encoding.bias, 0, false, 0};
  const unsigned one = 1U << encoding.fraction_bits;
  const auto field = static_cast<int>(magnitude >> encoding.fraction_bits);
  return {(magnitude & (one - 1)) | (field != 0 ? one : 0), most(field, 1) - encoding.bias,
          encoding.fraction_bits, negative, 0};
}

inline Term multiply(const Term& a, const Term& b) {
  Term product{a.significand * b.significand, a.exponent + b.exponent,
               a.fraction_bits + b.fraction_bits, a.negative != b.negative, 0};
  if ((a.non_finite | b.non_finite) == 0) return product;
  const bool is_nan =
      a.non_finite == not_a_number || b.non_finite == not_a_number || product.significand == 0;
  product.non_finite = is_nan ? not_a_number : (product.negative ? minus_infinity : plus_infinity);
  return product;
}

/// An element's value, or `otherwise` if there is no data.
inline float value_at(const Lines& lines, long long line, long long k, float otherwise) {
  if (lines.data == nullptr) return otherwise;
  const Term term = unpack(lines.code(line, k), lines.encoding);
  if (term.non_finite != 0) return value_of(term.non_finite);
  const int last_place = term.exponent - term.fraction_bits;
  // Exact: each factor is a normal float, and so is the first product.
  const float magnitude = static_cast<float>(term.significand) *
                          float_of((last_place / 2 + 127) << 23) *
                          float_of((last_place - last_place / 2 + 127) << 23);
  return term.negative ? -magnitude : magnitude;
}

inline void write_output(const Arguments& gemm, long long row, long long column,
                         float accumulator) {
  const detail::EpilogueConstants& epilogue = gemm.epilogue;
  const float value =
      detail::scale_accumulator(accumulator, value_at(gemm.row_scales, row, 0, epilogue.scale_a),
                                value_at(gemm.column_scales, column, 0, epilogue.scale_b),
                                value_at(gemm.bias, column, 0, epilogue.bias), epilogue);
  unsigned char* at = gemm.out + (row * gemm.b.count + column) * epilogue.bytes;
  if (epilogue.bytes == 4) {
    *reinterpret_cast<unsigned*>(at) = detail::fp32_output(value, epilogue);
  } else if (epilogue.bytes == 2) {
    *reinterpret_cast<unsigned short*>(at) = detail::narrow_output(value, epilogue);
  } else {
    *at = detail::narrow_output(value, epilogue);
  }
}

}  // namespace mmaemu::kernels
