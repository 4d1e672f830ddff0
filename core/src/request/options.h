// The options of a call, as rows that every front end reads. docs/development.md shows how to add
// one.
#pragma once

#include <span>

#include "request/request.h"

namespace mmaemu::detail {

/// An integer fits 32 bits. A scale is a number or a tensor.
enum class OptionType { flag, integer, bytes, text, scale, tensor };

/// The front ends that offer an option, and the calls that take it.
struct Taker {
  enum : unsigned {
    command = 1,
    python = 2,
    javascript = 4,
    dot = 8,
    explain = 16,
    gemm = 32,
    identify = 64,
    attention = 128
  };
};

/// Only the member for the option's type is read. A flag is a number that is 0 or not.
struct OptionValue {
  std::int64_t number = 0;
  std::string text;
  Tensor tensor;
};

struct Option {
  std::string_view name;  ///< in snake_case
  OptionType type;
  unsigned takers;
  /// Throws InvalidArgumentError for a value that it does not know.
  void (*set)(Request& request, const OptionValue& value);
  const char* help;  ///< for the command; a placeholder for the value and a colon can come first
  const char* variable = "";  ///< gives the native front ends its default

  [[nodiscard]] bool is_for(unsigned front_end, unsigned calls) const {
    return (takers & front_end) != 0 && (takers & calls) != 0;
  }
};

/// "auto" leaves it to the scales.
std::optional<Recipe> recipe_unless_auto(std::string_view text);

std::span<const Option> call_options();

/// Null if there is none of that name.
const Option* find_option(std::string_view name);

}  // namespace mmaemu::detail
