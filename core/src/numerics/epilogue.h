// The one epilogue: from a raw accumulator to an output code. It includes nothing and has no
// branch, so that device compilers can take it and host compilers can vectorise it.
// It needs rounding to nearest, with subnormals kept.
#pragma once

namespace mmaemu::detail {

/// An Epilogue, with its output format spelled out.
struct EpilogueConstants {
  float alpha;
  float result_scale;
  unsigned bytes;
  unsigned fraction_bits;
  unsigned bias;
  unsigned overflow_code;  ///< Inf, or the largest finite value for FP8, which saturates
  unsigned nan_code;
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

/// The fused +0 makes an exactly zero product +0, and leaves one that underflows its sign.
[[gnu::always_inline]] inline float scale_accumulator(float accumulator,
                                                      const EpilogueConstants& epilogue) {
#ifdef __wasm__
  // The same bits with no fused operation, which would be a call here. Adding -0 changes nothing.
  const float zero = accumulator == 0 || epilogue.alpha == 0 ? 0.0F : -0.0F;
  return (accumulator * epilogue.alpha + zero) * epilogue.result_scale;
#else
  return __builtin_fmaf(accumulator, epilogue.alpha, 0.0F) * epilogue.result_scale;
#endif
}

[[gnu::always_inline]] inline unsigned fp32_output(float accumulator,
                                                   const EpilogueConstants& epilogue) {
  const unsigned bits = bits_of(scale_accumulator(accumulator, epilogue));
  return (bits & 0x7FFFFFFFU) > 0x7F800000U ? epilogue.nan_code : bits;
}

/// For the formats of 8 and 16 bits.
[[gnu::always_inline]] inline unsigned narrow_output(float accumulator,
                                                     const EpilogueConstants& epilogue) {
  const unsigned bits = bits_of(scale_accumulator(accumulator, epilogue));
  const unsigned magnitude = bits & 0x7FFFFFFFU;
  const unsigned dropped = 23 - epilogue.fraction_bits;
  const unsigned least_normal = (128 - epilogue.bias) << 23;

  const unsigned rebiased = magnitude - ((127 - epilogue.bias) << 23);
  const unsigned normal =
      (rebiased + (1U << (dropped - 1)) - 1 + ((rebiased >> dropped) & 1)) >> dropped;
  // The last place of `ruler` is the format's least subnormal, so the addition rounds to it.
  const unsigned ruler = least_normal + (dropped << 23);
  const unsigned subnormal = bits_of(float_of(magnitude) + float_of(ruler)) - ruler;

  const unsigned rounded = magnitude < least_normal ? subnormal : normal;
  const unsigned limited = rounded < epilogue.overflow_code ? rounded : epilogue.overflow_code;
  const unsigned sign = (bits >> 31) << (8 * epilogue.bytes - 1);
  return magnitude > 0x7F800000U ? epilogue.nan_code : sign | limited;
}

/// Writes `count` outputs to `out`, which needs no alignment.
[[gnu::always_inline]] inline void apply_epilogue(const float* __restrict accumulators, int count,
                                                  const EpilogueConstants epilogue,
                                                  unsigned char* __restrict out) {
  if (epilogue.bytes == 4) {
    for (long i = 0; i < count; ++i) {
      const unsigned code = fp32_output(accumulators[i], epilogue);
      __builtin_memcpy(out + 4 * i, &code, 4);
    }
  } else if (epilogue.bytes == 2) {
    for (long i = 0; i < count; ++i) {
      const auto code = static_cast<unsigned short>(narrow_output(accumulators[i], epilogue));
      __builtin_memcpy(out + 2 * i, &code, 2);
    }
  } else {
    for (long i = 0; i < count; ++i) {
      out[i] = static_cast<unsigned char>(narrow_output(accumulators[i], epilogue));
    }
  }
}

}  // namespace mmaemu::detail
