#include "cli/inputs.h"

#include <fmt/format.h>

#include <filesystem>

#include "cli/input_files.h"
#include "request/options.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

void say_notes(const std::string& location, std::span<const std::string> notes) {
  for (const std::string& note : notes) say("note", fmt::format("{}: {}", location, note));
}

}  // namespace

Tensor read_input(const std::string& location, const TextOptions& text) {
  TensorFile file = detail::load_tensor(location, {text, open_input});
  say_notes(location, file.notes);
  return std::move(file.tensor);
}

detail::StoredOperand read_stored(const std::string& location, const detail::StoredOptions& options,
                                  const TextOptions& text) {
  auto [operand, companions, notes] = load_stored(location, options, {text, open_input});
  if (!companions.empty())
    say("note",
        fmt::format("{} is read with {}", location, detail::join(companions, std::identity{})));
  say_notes(location, notes);
  return std::move(operand);
}

Model read_model_file(const std::string& path, int tensor_parallel) {
  std::error_code unknown;
  const std::string file =
      std::filesystem::is_directory(path, unknown) ? path + "/config.json" : path;
  return detail::naming(file, [&] { return read_model(open_input(file).bytes, tensor_parallel); });
}

std::optional<Format> stated_format(const std::optional<std::string>& text) {
  return text ? std::optional(parse_format(*text)) : std::nullopt;
}

std::optional<Recipe> stated_recipe(const std::optional<std::string>& text) {
  return text ? detail::recipe_unless_auto(*text) : std::nullopt;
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
