// Operands that tensor cores read in a compressed form: 2:4 sparse A, and Rubin's lookup-table B.
#pragma once

#include <cstdint>

#include "mmaemu/matrix.h"

namespace mmaemu {

/// The format of a Matrix whose codes are plain bytes: positions and indices.
inline constexpr Format byte_format = Format::e4m3;

/// Two of each four elements of a row. A GEMM takes `values` as A, and `positions` as an extra.
struct SparseMatrix {
  Matrix values;     ///< [M, K/2]
  Matrix positions;  ///< [M, K/2] bytes: each value's place among its four, rising in each pair
};

/// Keeps the two largest magnitudes of each four, the earlier of equal ones. Unless `prune` is set,
/// the other two must be zero. Throws InvalidArgumentError.
SparseMatrix compress_sparse(const Matrix& a, bool prune = false);

/// [M, K], with +0 for what was dropped.
Matrix expand_sparse(const SparseMatrix& a);

inline constexpr int lookup_table_size = 8;
/// One table serves this many rows of B [N, K], by this much of K.
inline constexpr int lookup_table_lines = 8;
inline constexpr int lookup_table_depth = 64;

/// A GEMM takes indices.transposed() as B, and `tables` as an extra.
struct LookupMatrix {
  /// [N, 3K/8] bytes. Each three are a little-endian word of eight indices, the first lowest.
  Matrix indices;
  Matrix tables;  ///< [N/8, K/8] in e4m3: eight codes for each 64 of K
};

/// Fits each table to its weights, which are b [N, K] in e4m3, and takes the nearest entry for
/// each. Nothing is lost where they have at most eight values. Throws InvalidArgumentError.
LookupMatrix pack_lookup(const Matrix& b);

/// [N, K] in e4m3. Throws InvalidArgumentError.
Matrix decode_lookup(const LookupMatrix& b);

}  // namespace mmaemu
