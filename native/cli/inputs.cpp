#include "cli/inputs.h"

#include <fmt/format.h>

#include "mmaemu/io.h"
#include "support/strings.h"

namespace mmaemu::cli {

Tensor read_input(const std::string& location) {
  TensorFile file = load_tensor(location);
  for (const std::string& note : file.notes) say("note", fmt::format("{}: {}", location, note));
  return std::move(file.tensor);
}

std::optional<Tensor> read_optional(const std::optional<std::string>& location) {
  return location ? std::optional(read_input(*location)) : std::nullopt;
}

std::optional<Format> stated_format(const std::optional<std::string>& text) {
  return text ? std::optional(parse_format(*text)) : std::nullopt;
}

std::string describe(const Input& input) {
  const auto& [label, shape, raw, operand] = input;
  std::string text = fmt::format("{} {}, {}{}{}", label, detail::shape_text(shape),
                                 raw ? "raw bit patterns, " : "", name(operand.codes.format),
                                 operand.format_assumed ? " (assumed)" : "");
  if (operand.scale) text += fmt::format(", quantised with scale {}", *operand.scale);
  if (const auto& scales = operand.scales) {
    text += fmt::format("{} [{}, {}] {} scales", operand.scale ? " and" : ", quantised with",
                        scales->rows, scales->columns, name(scales->format));
  }
  if (operand.changed > 0 && operand.original) {
    text += fmt::format(", rounding changed {} of {}", operand.changed,
                        counted(operand.original->rows() * operand.original->columns(), "value"));
  }
  return text;
}

}  // namespace mmaemu::cli
