// From a user's tensors to the library's calls: what the command and JavaScript do alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/diff.h"
#include "mmaemu/dot.h"
#include "mmaemu/operand.h"
#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// An option's name as the front end's users write it, from its snake_case.
using SpellOption = std::string (*)(std::string_view option);

/// An operand, and where it came from.
struct Input {
  std::string label;
  std::vector<std::int64_t> shape;  ///< as it is stored
  bool raw = false;                 ///< it was given as integers, taken as bit patterns
  Operand operand;

  Input(const Tensor& tensor, const OperandOptions& options)
      : label(tensor.label),
        shape(tensor.shape),
        raw(is_bit_pattern(tensor.type)),
        operand(to_operand(tensor, options)) {}
  Input(std::string source, const Matrix& codes)
      : label(std::move(source)), shape{codes.rows, codes.columns}, operand{codes} {}
};

Conversion choose_conversion(bool round, bool quantize, SpellOption spell);

std::uint64_t parse_seed(const std::string& text, SpellOption spell);

struct GemmShape {
  Shape sizes;
  bool b_transposed;                 ///< B is stored as [N, K]
  std::vector<std::int64_t> output;  ///< with A's leading dimensions
};

/// For a [..., K] and b [K, N], [N, K] or [K]. Reads no element.
GemmShape gemm_shape(const Tensor& a, const Tensor& b, bool transpose_b, const GemmOptions& options,
                     SpellOption spell);

struct DotRequest {
  DotOptions options;
  std::optional<Format> a_format;
  std::optional<Format> b_format;
  bool round = false;
  bool trace = false;
  std::optional<std::int64_t> row;  ///< to trace alone
  std::optional<Tensor> block_scales_a;
  std::optional<Tensor> block_scales_b;
};

struct DotRecord {
  Input a;
  Input b;
  std::optional<Input> c;
  DotResult result;
  std::vector<std::pair<std::int64_t, std::vector<TraceStep>>> traces;
};

DotRecord run_dot(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c,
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
