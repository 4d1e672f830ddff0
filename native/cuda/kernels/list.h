// The tuned kernels. For each kind of plan, the largest tile comes first.
#pragma once

#include "cuda/kernels/groups.h"
#include "cuda/kernels/tiled.h"
#include "cuda/kernels/wide.h"

// clang-format off
#define MMAEMU_WIDE_KERNELS(EACH, block, codes) \
  EACH(wide, Wide<block, codes, SquareTile>)    \
  EACH(wide, Wide<block, codes, FlatTile>)

/// An mma instruction has 16 rows.
#define MMAEMU_FP8_KERNELS(EACH, block)   \
  EACH(tiled, Tiled<block, LargeTile>)    \
  EACH(tiled, Tiled<block, MediumTile>)   \
  EACH(tiled, Tiled<block, ColumnTile>)   \
  EACH(tensor, TensorTiled<block, LargeTile>)  \
  EACH(tensor, TensorTiled<block, MediumTile>)

/// EACH(backend, engine...)
#define MMAEMU_TUNED_KERNELS(EACH)          \
  MMAEMU_FP8_KERNELS(EACH, 32)              \
  MMAEMU_FP8_KERNELS(EACH, 16)              \
  MMAEMU_WIDE_KERNELS(EACH, 16, Bf16Codes)  \
  MMAEMU_WIDE_KERNELS(EACH, 8, Bf16Codes)   \
  MMAEMU_WIDE_KERNELS(EACH, 16, Fp16Codes)  \
  MMAEMU_WIDE_KERNELS(EACH, 8, Fp16Codes)   \
  MMAEMU_WIDE_KERNELS(EACH, 4, Fp16Codes)   \
  MMAEMU_WIDE_KERNELS(EACH, 8, Tf32Codes)   \
  MMAEMU_WIDE_KERNELS(EACH, 4, Tf32Codes)   \
  MMAEMU_WIDE_KERNELS(EACH, 32, ByteCodes)  \
  MMAEMU_WIDE_KERNELS(EACH, 64, ByteCodes)  \
  EACH(wide, Groups<HalfTile>)              \
  EACH(wide, Groups<FlatTile>)
// clang-format on
