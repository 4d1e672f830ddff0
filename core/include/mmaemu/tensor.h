// An array as a file holds it, before it is given a format.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/matrix.h"

namespace mmaemu {

enum class ElementType {
  e4m3,
  e5m2,
  fp16,
  bf16,
  fp32,
  fp64,
  int32,
  int64,
  uint64,
  boolean,
  bits8,  ///< unsigned: raw bit patterns, whose format the file does not say
  bits16,
  bits32,
  e3m2,  ///< these three have one code in each byte
  e2m3,
  e2m1,
  ue8m0,
  int8,
  int16,
  e4m3fnuz,
  e5m2fnuz,
};

constexpr bool is_bit_pattern(ElementType type) {
  return type == ElementType::bits8 || type == ElementType::bits16 || type == ElementType::bits32;
}

/// These are values, unless a format of their own width is stated.
constexpr bool is_signed_integer(ElementType type) {
  return type == ElementType::int8 || type == ElementType::int16 || type == ElementType::int32 ||
         type == ElementType::int64;
}

int element_bytes(ElementType type);
std::string_view name(ElementType type);
/// The format that a type is, if it is one.
std::optional<Format> format_of(ElementType type);
/// The type that stores a format: fp32 for tf32.
ElementType element_type(Format format);

/// Seen as a matrix, the last dimension is the columns and the others fold into the rows.
/// Elements are little-endian and need no alignment.
struct Tensor {
  ElementType type = ElementType::fp32;
  std::vector<std::int64_t> shape;
  bool column_major = false;  ///< of that matrix
  const void* data = nullptr;
  std::shared_ptr<const void> owner;  ///< keeps `data` alive; null if it is borrowed
  std::string label;                  ///< what messages call it, such as its file's name
  /// Raw bytes that hold one code each even if it is FP4, as ml_dtypes saves them.
  bool is_unpacked = false;
  /// From row to row and from column to column, in elements, in place of `column_major`.
  std::optional<std::array<std::int64_t, 2>> strides;

  [[nodiscard]] std::int64_t rows() const;
  [[nodiscard]] std::int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  [[nodiscard]] std::int64_t size() const { return rows() * columns(); }
  /// `strides`, or those of its order.
  [[nodiscard]] std::array<std::int64_t, 2> steps() const;
  [[nodiscard]] Tensor transposed() const;
  /// Raw bit patterns are read as e4m3, bf16 or fp32.
  [[nodiscard]] double value(std::int64_t row, std::int64_t column) const;
};

}  // namespace mmaemu
