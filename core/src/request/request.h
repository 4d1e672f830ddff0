// From a user's tensors to the library's calls: what every front end does alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/diff.h"
#include "mmaemu/dot.h"
#include "request/stored.h"

namespace mmaemu::detail {

/// An option's name as the front end's users write it, from its snake_case.
using SpellOption = std::string (*)(std::string_view option);

/// An operand, and where it came from.
struct Input {
  std::string label;
  std::vector<std::int64_t> shape;  ///< as it is stored
  bool raw = false;                 ///< it was given as integers, taken as bit patterns
  Operand operand;

  Input(const Tensor& tensor, const OperandOptions& options);
  /// For a tensor whose elements are these codes.
  Input(const Tensor& tensor, const Matrix& codes)
      : label(tensor.label), shape(tensor.shape), operand{codes} {}
};

Conversion choose_conversion(bool round, bool quantize, SpellOption spell);

std::uint64_t parse_seed(const std::string& text, SpellOption spell);

struct GemmShape {
  Shape sizes;
  bool b_transposed;                 ///< B is stored as [N, K]
  std::vector<std::int64_t> output;  ///< with A's leading dimensions
};

/// B is [K, N], or [N, K]: because an option says so, or as a weight with scales always is.
enum class Orientation { plain, transposed, weight };

constexpr Orientation orientation_of(bool rows_along_k, bool transpose_b) {
  if (rows_along_k) return Orientation::weight;
  return transpose_b ? Orientation::transposed : Orientation::plain;
}

/// For a [..., K] and b [K, N], [N, K] or [K]. Reads no element.
GemmShape gemm_shape(const Tensor& a, const Tensor& b, Orientation orientation,
                     const GemmOptions& options, SpellOption spell);

struct DotRequest {
  DotOptions options;  ///< its block scales are not read
  bool round = false;
  bool trace = false;
  std::optional<std::int64_t> row;            ///< to trace alone
  std::optional<Tf32Rounding> tf32_rounding;  ///< by default cut, as a unit does
};

struct DotRecord {
  Input a;
  Input b;
  std::optional<Input> c;
  DotResult result;
  std::vector<std::pair<std::int64_t, std::vector<TraceStep>>> traces;
};

/// Of the operands' companions, it takes the block scales.
DotRecord run_dot(const StoredOperand& a, const StoredOperand& b, const std::optional<Tensor>& c,
                  const DotRequest& request);

struct DiffRecord {
  Input x;
  Input y;
  Diff result;
  std::vector<std::string> notes;
};

/// Why two tensors cannot be compared, if their shapes differ.
std::optional<std::string> shape_mismatch(const Tensor& x, const Tensor& y);

/// For tensors whose shapes agree.
DiffRecord run_diff(const Tensor& x, const Tensor& y, std::optional<Format> format, bool round,
                    std::size_t places);

}  // namespace mmaemu::detail
