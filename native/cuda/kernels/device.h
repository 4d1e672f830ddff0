// What the kernels need of a GPU. NVRTC compiles these; on a host, the tests' shim defines them.
// Kernels include no standard header, since NVRTC has none.
#pragma once

#ifdef __CUDACC_RTC__
#define __builtin_fmaf __fmaf_rn
#define __builtin_fmaxf fmaxf
#define __builtin_fabsf fabsf
#define __builtin_memcpy memcpy
#define MMAEMU_UNROLL _Pragma("unroll")
#define MMAEMU_ROLLED _Pragma("unroll 1")
#else
#define MMAEMU_UNROLL
#define MMAEMU_ROLLED
#endif

#include "numerics/epilogue.h"
#include "numerics/tf32.h"

namespace mmaemu::kernels {

using detail::bits_of;
using detail::float_of;
using detail::is_nan;

unsigned thread_index();
unsigned block_index();
void barrier();
/// The block's dynamic shared memory, aligned to 16 bytes.
void* shared_memory();
float fma_toward_zero(float a, float b, float c);
float fma_down(float a, float b, float c);
float add_toward_zero(float a, float b);
/// The sum of the products of two words' four bytes.
unsigned dot_bytes(unsigned a, unsigned b);
int dot_signed_bytes(unsigned a, unsigned b, int sum);
/// `word`, with the top `count` bits of `from` pushed in below it.
unsigned shift_in(unsigned word, unsigned from, int count);
/// Those of two words, the first lowest.
unsigned low_halves(unsigned first, unsigned second);
/// max(a + b, most) in each half of the words. No half of a + b may reach 0x7C00.
unsigned add_and_max_halves(unsigned a, unsigned b, unsigned most);
int population(unsigned bits);
int leading_zeros(unsigned long long bits);
/// From global memory, aligned to 16 bytes.
void load_four_words(const unsigned char* from, unsigned* words);
/// d += a * b by a whole warp: mma.m16n8k16 on bf16, with the fragments that PTX defines.
void mma_bf16(float* d, const unsigned* a, const unsigned* b);
/// Atomic among all GPUs and the host. Returns what the counter had.
unsigned add_system_wide(unsigned* counter, unsigned amount);

#ifdef __CUDACC_RTC__
inline unsigned thread_index() { return threadIdx.x; }
inline unsigned block_index() { return blockIdx.x; }
inline void barrier() { __syncthreads(); }
inline float fma_toward_zero(float a, float b, float c) { return __fmaf_rz(a, b, c); }
inline float fma_down(float a, float b, float c) { return __fmaf_rd(a, b, c); }
inline float add_toward_zero(float a, float b) { return __fadd_rz(a, b); }
inline unsigned shift_in(unsigned word, unsigned from, int count) {
  return __funnelshift_l(from, word, count);
}
inline unsigned low_halves(unsigned first, unsigned second) {
  return __byte_perm(first, second, 0x5410);
}
inline int population(unsigned bits) { return __popc(bits); }
inline int leading_zeros(unsigned long long bits) { return __clzll(bits); }
inline unsigned add_system_wide(unsigned* counter, unsigned amount) {
  return atomicAdd_system(counter, amount);
}

// NVRTC 12.0 lacks __dp4a.
inline unsigned dot_bytes(unsigned a, unsigned b) {
  asm("dp4a.u32.u32 %0, %0, %1, 0;" : "+r"(a) : "r"(b));
  return a;
}

inline int dot_signed_bytes(unsigned a, unsigned b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

inline void* shared_memory() {
  extern __shared__ uint4 memory[];
  return memory;
}

inline void load_four_words(const unsigned char* from, unsigned* words) {
  const uint4 four = *reinterpret_cast<const uint4*>(from);
  words[0] = four.x;
  words[1] = four.y;
  words[2] = four.z;
  words[3] = four.w;
}

inline unsigned add_and_max_halves(unsigned a, unsigned b, unsigned most) {
#if __CUDA_ARCH__ >= 900
  // The assembler makes one instruction of these two.
  asm("{ .reg .b32 sum; add.s16x2 sum, %1, %2; max.s16x2 %0, sum, %0; }"
      : "+r"(most)
      : "r"(a), "r"(b));
#elif __CUDA_ARCH__ >= 800
  // Positive fp16 numbers are in the order of their bits.
  asm("max.f16x2 %0, %1, %0;" : "+r"(most) : "r"(a + b));
#else
  most = __vmaxu2(a + b, most);
#endif
  return most;
}

#if __CUDA_ARCH__ >= 800
inline void mma_bf16(float* d, const unsigned* a, const unsigned* b) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif
#endif

#ifdef __CUDACC_RTC__
inline long long bits_of_double(double value) { return __double_as_longlong(value); }
inline double double_of(long long bits) { return __longlong_as_double(bits); }
#else
inline long long bits_of_double(double value) { return __builtin_bit_cast(long long, value); }
inline double double_of(long long bits) { return __builtin_bit_cast(double, bits); }
#endif

/// `at` is aligned to the code's bytes.
inline unsigned code_at(const unsigned char* at, int bytes) {
  if (bytes == 1) return *at;
  return bytes == 2 ? *reinterpret_cast<const unsigned short*>(at)
                    : *reinterpret_cast<const unsigned*>(at);
}

template <class T>
T least(T one, T other) {
  return one < other ? one : other;
}

template <class T>
T most(T one, T other) {
  return one < other ? other : one;
}

}  // namespace mmaemu::kernels
