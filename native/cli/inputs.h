// A command's input files.
#pragma once

#include <optional>
#include <string>

#include "cli/console.h"
#include "mmaemu/operand.h"

namespace mmaemu::cli {

/// load_tensor(), saying what was left out in reading.
Tensor read_input(const std::string& location);

/// The format that an option gives, if it is given.
std::optional<Format> stated_format(const std::optional<std::string>& text);

/// An operand, and where it came from.
struct Input {
  std::string label;
  std::vector<std::int64_t> shape;  ///< as it is stored
  bool raw = false;                 ///< the file holds integers, taken as bit patterns
  Operand operand;

  Input(const Tensor& tensor, const OperandOptions& options)
      : label(tensor.label),
        shape(tensor.shape),
        raw(is_bit_pattern(tensor.type)),
        operand(to_operand(tensor, options)) {}
  Input(std::string source, const Matrix& codes)
      : label(std::move(source)), shape{codes.rows, codes.columns}, operand{codes} {}

  /// "x.npy [2, 3], e4m3 (assumed), 4 values rounded"
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] Json to_json() const;
};

}  // namespace mmaemu::cli
