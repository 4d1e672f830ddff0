// The one epilogue: from a raw accumulator to an output code. It includes nothing and has no
// branch on data, so that device compilers can take it and host compilers can vectorise it.
// It needs rounding to nearest, with subnormals kept.
#pragma once

namespace mmaemu::detail {

/// An Epilogue, with its output format spelled out.
struct EpilogueConstants {
  float scale_a;  ///< these three serve where a row or a column has none of its own
  float scale_b;
  float bias;
  float result_scale;
  unsigned scale_order;  ///< a ScaleOrder: product, A first, B first
  unsigned bias_order;   ///< a BiasOrder: fused, after scaling, after the cast
  unsigned bytes;
  unsigned fraction_bits;
  unsigned exponent_bias;
  unsigned overflow_code;  ///< Inf, or the largest finite value for FP8, which saturates
  unsigned nan_code;
  unsigned infinity_code;  ///< what Inf becomes, before its sign
  bool has_one_zero;       ///< -0 becomes +0
  bool keeps_nan;          ///< an accumulator's NaN goes to fp32 output as it is
};

#ifdef __CUDACC_RTC__
// NVRTC has no bit cast before 12.3.
inline unsigned bits_of(float value) { return __float_as_uint(value); }
inline float float_of(unsigned bits) { return __uint_as_float(bits); }
#else
[[gnu::always_inline]] inline unsigned bits_of(float value) {
  return __builtin_bit_cast(unsigned, value);
}

[[gnu::always_inline]] inline float float_of(unsigned bits) {
  return __builtin_bit_cast(float, bits);
}
#endif

[[gnu::always_inline]] inline bool is_nan(float value) {
  return (bits_of(value) & 0x7FFFFFFFU) > 0x7F800000U;
}

[[gnu::always_inline]] inline float fused(float a, float b, float c) {
#ifdef __wasm__
  // The product is exact. Rounding the sum to odd makes the second rounding harmless.
  const double product = static_cast<double>(a) * b;
  const double sum = product + c;
  const double lost = (product - (sum - (sum - product))) + (c - (sum - product));
  const auto bits = __builtin_bit_cast(unsigned long long, sum);
  const unsigned long long odd = (bits - (lost * sum < 0 ? 1 : 0)) | 1;
  return static_cast<float>(lost < 0 || lost > 0 ? __builtin_bit_cast(double, odd) : sum);
#else
  return __builtin_fmaf(a, b, c);
#endif
}

/// Adds a chain's result to a block-wise sum, with the scales x of its row and w of its column.
[[gnu::always_inline]] inline float add_scaled_chain(float sum, float chain, float x, float w,
                                                     bool in_turn) {
  return fused(chain * (in_turn ? x : 1.0F), w * (in_turn ? 1.0F : x), sum);
}

[[gnu::always_inline]] inline unsigned fp32_output(float value, const EpilogueConstants& epilogue) {
  return is_nan(value) && !epilogue.keeps_nan ? epilogue.nan_code : bits_of(value);
}

/// For the formats of 8 and 16 bits.
[[gnu::always_inline]] inline unsigned narrow_output(float value,
                                                     const EpilogueConstants& epilogue) {
  const unsigned bits = bits_of(value);
  const unsigned magnitude = bits & 0x7FFFFFFFU;
  const unsigned dropped = 23 - epilogue.fraction_bits;
  const unsigned least_normal = (128 - epilogue.exponent_bias) << 23;

  const unsigned rebiased = magnitude - ((127 - epilogue.exponent_bias) << 23);
  const unsigned normal =
      (rebiased + (1U << (dropped - 1)) - 1 + ((rebiased >> dropped) & 1)) >> dropped;
  // The last place of `ruler` is the format's least subnormal, so the addition rounds to it.
  const unsigned ruler = least_normal + (dropped << 23);
  const unsigned subnormal = bits_of(float_of(magnitude) + float_of(ruler)) - ruler;

  const unsigned rounded = magnitude < least_normal ? subnormal : normal;
  const unsigned limited = rounded < epilogue.overflow_code ? rounded : epilogue.overflow_code;
  const unsigned code = magnitude == 0x7F800000U ? epilogue.infinity_code : limited;
  const unsigned sign = (bits >> 31) << (8 * epilogue.bytes - 1);
  const unsigned signed_code = code == 0 && epilogue.has_one_zero ? 0 : sign | code;
  return magnitude > 0x7F800000U ? epilogue.nan_code : signed_code;
}

/// The value that an output of 16 bits has.
[[gnu::always_inline]] inline float value_after_cast(float value,
                                                     const EpilogueConstants& epilogue) {
  const unsigned code = narrow_output(value, epilogue);
  const unsigned magnitude = code & 0x7FFFU;
  const float finite = float_of(magnitude << (23 - epilogue.fraction_bits)) *
                       float_of((254 - epilogue.exponent_bias) << 23);
  const unsigned bits = magnitude == epilogue.overflow_code ? 0x7F800000U : bits_of(finite);
  return magnitude == epilogue.nan_code ? value : float_of(bits | (code >> 15 << 31));
}

/// In cuBLASLt a missing bias is a fused +0, which makes an exactly zero product +0, and leaves one
/// that underflows its sign.
[[gnu::always_inline]] inline float scale_and_add(float accumulator, float x, float w, float bias,
                                                  const EpilogueConstants& epilogue) {
  const float first = epilogue.scale_order == 0 ? 1.0F : (epilogue.scale_order == 1 ? x : w);
  const float second = epilogue.scale_order == 0 ? x * w : (epilogue.scale_order == 1 ? w : x);
  if (epilogue.bias_order == 0)
    return fused(accumulator * first, second, bias) * epilogue.result_scale;
  if (epilogue.bias_order == 1)
    return (accumulator * first * second + bias) * epilogue.result_scale;
  const float unbiased = fused(accumulator * first, second, 0.0F);
  return (epilogue.bytes == 4 ? unbiased : value_after_cast(unbiased, epilogue)) + bias;
}

/// What the cast is given. Processors pass on other bits of a NaN, so those are chosen here.
[[gnu::always_inline]] inline float scale_accumulator(float accumulator, float x, float w,
                                                      float bias,
                                                      const EpilogueConstants& epilogue) {
  const float value = scale_and_add(accumulator, x, w, bias, epilogue);
  const unsigned nan = is_nan(accumulator) ? bits_of(accumulator) : epilogue.nan_code;
  return epilogue.keeps_nan && is_nan(value) ? float_of(nan) : value;
}

[[gnu::always_inline]] inline unsigned output_code(float value, const EpilogueConstants& epilogue) {
  return epilogue.bytes == 4 ? fp32_output(value, epilogue) : narrow_output(value, epilogue);
}

/// `out` needs no alignment.
[[gnu::always_inline]] inline void store_outputs(const float* __restrict values, int count,
                                                 const EpilogueConstants epilogue,
                                                 unsigned char* __restrict out) {
  if (epilogue.bytes == 4) {
    for (long i = 0; i < count; ++i) {
      const unsigned code = fp32_output(values[i], epilogue);
      __builtin_memcpy(out + 4 * i, &code, 4);
    }
  } else if (epilogue.bytes == 2) {
    for (long i = 0; i < count; ++i) {
      const auto code = static_cast<unsigned short>(narrow_output(values[i], epilogue));
      __builtin_memcpy(out + 2 * i, &code, 2);
    }
  } else {
    for (long i = 0; i < count; ++i) {
      out[i] = static_cast<unsigned char>(narrow_output(values[i], epilogue));
    }
  }
}

/// Scales `count` accumulators of one row in place, and writes their codes.
[[gnu::always_inline]] inline void apply_epilogue(float* __restrict accumulators, int count,
                                                  float x, const float* __restrict w,
                                                  const float* __restrict bias,
                                                  const EpilogueConstants epilogue,
                                                  unsigned char* __restrict out) {
  // The same loop twice, so that the usual order is compiled with no branch.
  if (epilogue.bias_order == 0) {  // NOLINT(bugprone-branch-clone)
    for (long i = 0; i < count; ++i)
      accumulators[i] = scale_accumulator(accumulators[i], x, w[i], bias[i], epilogue);
  } else {
    for (long i = 0; i < count; ++i)
      accumulators[i] = scale_accumulator(accumulators[i], x, w[i], bias[i], epilogue);
  }
  store_outputs(accumulators, count, epilogue, out);
}

}  // namespace mmaemu::detail
