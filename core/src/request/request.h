// From a user's tensors to the library's calls: what every front end does alike.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mmaemu/attention.h"
#include "mmaemu/diff.h"
#include "mmaemu/dot.h"
#include "plan/target.h"
#include "request/scales.h"
#include "request/stored.h"

namespace mmaemu::detail {

/// An option's name as the front end's users write it, from its snake_case.
using SpellOption = std::string (*)(std::string_view option);

/// One call as its user gives it. The rows of options.cpp fill in all but the operands.
struct Request {
  StoredOperand a;  ///< [..., K]
  StoredOperand b;  ///< [K, N], [N, K], a stack of those, or [K]; for a dot product, as A
  std::optional<Tensor> bias;
  std::optional<Tensor> c;
  std::optional<Tensor> offsets;  ///< of a grouped product
  bool transpose_b = false;
  Conversion conversion = Conversion::exact;
  bool prune = false;
  /// Its sparse_a and lookup_b have a dense operand compressed. Its extras and scales are not read.
  GemmOptions options;
  std::array<std::optional<GivenScale>, 2> scales;  ///< of A and B
  std::optional<Tensor> scale_result;
  std::optional<Tf32Rounding> tf32_rounding;
  bool are_codes_checked = false;  ///< no byte of A or B is wider than its format

  std::string backend;  ///< empty for the default
  std::optional<int> threads;
  int device = 0;

  /// For identify, where a default that is stated says more than one that is left out.
  bool exhaustive = false;
  bool states_slow = false;
  bool states_out_dtype = false;
  bool states_accumulator = false;

  /// For attention, whose one format is stated as A's. Its target and strictness are in `options`.
  AttentionOptions attention;
  std::array<std::optional<Tensor>, 3> descales;
  std::optional<bool> has_tokens_first;

  /// For a dot product.
  bool trace = false;
  std::optional<std::int64_t> traced_row;

  [[nodiscard]] StoredOperand& operand(Side side) { return side == Side::a ? a : b; }
  [[nodiscard]] const StoredOperand& operand(Side side) const { return side == Side::a ? a : b; }
  /// By default as cuBLAS rounds. AMD's unit cuts instead, and so does any dot product.
  [[nodiscard]] Tf32Rounding product_rounding(const Habits& habits) const {
    return tf32_rounding.value_or(habits.is_amd ? Tf32Rounding::cut : Tf32Rounding::away);
  }
  /// Call it after the options: what they say of this operand replaces what it came with.
  void take_operand(Side side, StoredOperand given);
  /// In the formats that are stated, else the recipe's on the target.
  [[nodiscard]] Problem problem_of(const Shape& sizes) const;
};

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

std::uint64_t parse_seed(const std::string& text, SpellOption spell);

struct DotRecord {
  Input a;
  Input b;
  std::optional<Input> c;
  DotResult result;
  std::vector<std::pair<std::int64_t, std::vector<TraceStep>>> traces;
};

/// Of the operands' companions, it takes the block scales.
DotRecord run_dot(const Request& request);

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
