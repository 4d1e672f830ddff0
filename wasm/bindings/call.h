// One call from JavaScript. Options and results cross as JSON, and arrays through the host object
// of engine.ts, so that nothing of a call stays in the module's memory.
#pragma once

#include <emscripten/val.h>

#include <optional>
#include <string>
#include <vector>

#include "report/json.h"
#include "support/json_field.h"

namespace mmaemu::wasm {

using detail::Json;

/// The module has 2 GiB, of which it needs some for itself.
inline constexpr double max_call_bytes = 2e9;

/// Throws InvalidArgumentError past max_call_bytes.
void check_fits(std::string_view what, double bytes);

/// "transposeB", from "transpose_b"
std::string camel_case(std::string_view option);

/// A tensor whose elements are still in JavaScript.
struct Argument {
  Tensor tensor;                 ///< its label is the argument's name, or A or B
  std::optional<Format> format;  ///< that of its values, where their type does not say
  std::optional<float> scale;
  std::optional<Recipe> recipe;
  bool has_companions = false;  ///< they are the arguments NAME.scales, and so on
  bool rows_along_k = false;
  bool has_scales_by_matrix = false;
  std::optional<float> input_scale;
};

class Call {
 public:
  Call(const std::string& options, const std::string& tensors, emscripten::val host);

  /// Adds to the options that this call takes.
  void accept(std::initializer_list<std::string_view> keys);
  [[nodiscard]] bool accepts(std::string_view key) const;
  /// Refuses all others, and returns the options.
  const detail::JsonField& options();

  bool flag(const std::string& key);
  std::string text(const std::string& key);  ///< empty if it is not given
  std::optional<Format> format(const std::string& key);
  std::optional<float> scale(const std::string& key);
  std::optional<Recipe> recipe();

  [[nodiscard]] std::vector<std::string> argument_names() const;
  [[nodiscard]] bool has(const std::string& name) const;
  /// Checks the array's type and length.
  [[nodiscard]] Argument argument(const std::string& name) const;
  /// With its elements copied into the module.
  [[nodiscard]] Tensor load(Tensor tensor) const;
  /// Both in one, for a call that has no place for a scale, and so refuses one.
  [[nodiscard]] Tensor tensor(const std::string& name) const;
  [[nodiscard]] std::optional<Tensor> optional_tensor(const std::string& name) const;
  /// With its companions loaded, but not its elements.
  [[nodiscard]] detail::StoredOperand stored(const std::string& name) const;

  /// These copy to JavaScript, and return what stands for the array in the result.
  Json give(std::span<const std::byte> bytes, std::string_view array);
  /// A whole tensor: data, shape and format.
  Json give(const Matrix& given, const std::vector<std::int64_t>& shape);
  Json give(const Matrix& matrix);
  /// With no format, for positions and indices.
  Json give_bytes(const Matrix& matrix);

  /// With those of the error's remedies that this call has, under JavaScript's names.
  [[nodiscard]] Json describe(const Error& error) const;

 private:
  detail::JsonField options_;
  detail::JsonField tensors_;
  emscripten::val host_;
  std::vector<std::string> keys_;
  bool checked_ = false;
  int given_ = 0;
};

/// The typed array that holds elements of this type.
std::string_view array_name(ElementType type);

std::span<const std::byte> bytes_of(const Tensor& tensor);

}  // namespace mmaemu::wasm
