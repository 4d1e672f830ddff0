#include "cli/product_files.h"

#include <fmt/format.h>

#include <filesystem>

#include "cli/inputs.h"
#include "cli/options.h"
#include "io/location.h"
#include "request/checkpoint.h"

namespace mmaemu::cli {
namespace {

using detail::StoredOperand;

/// What a flag gives replaces what the checkpoint has.
void complete(StoredOperand& operand, const std::string& location, bool adopt) {
  const bool has_own_scales = operand.scale || operand.line_scales || operand.block_scales;
  if (!adopt && has_own_scales) {
    operand.elements = read_input(location);
    return;
  }
  const StoredOperand found = read_stored(location, adopt);
  operand.elements = found.elements;
  operand.rows_along_k = found.rows_along_k;
  operand.is_from_checkpoint = found.is_from_checkpoint;
  if (!operand.scale && !operand.line_scales) {
    operand.scale = found.scale;
    operand.line_scales = found.line_scales;
  }
  for (const auto field :
       {&StoredOperand::block_scales, &StoredOperand::positions, &StoredOperand::tables}) {
    if (!(operand.*field)) operand.*field = found.*field;
  }
}

}  // namespace

StoredOperand read_stored(const std::string& location, bool adopt) {
  StoredOperand alone{read_input(location)};
  const detail::Location parts = detail::parse_location(location);
  if (parts.tensor.empty()) return alone;
  StoredOperand whole = alone;
  std::vector<std::string> names;
  try {
    const detail::MappedFile file = detail::map_file(parts.path);
    names = detail::naming(
        parts.path, [&] { return read_companions(file.bytes, file.owner, parts.tensor, whole); });
  } catch (const InvalidArgumentError&) {
    if (adopt) throw;
  }
  if (names.empty()) return alone;
  const std::string listed = detail::join(names, std::identity{});
  say("note",
      adopt ? fmt::format("{} is read with {}", location, listed)
            : fmt::format("{} is read without {}; use --recipe auto to apply what the file has",
                          location, listed));
  return adopt ? whole : alone;
}

detail::ProductRequest read_companions(const ProductArguments& arguments,
                                       const GemmOptions& options) {
  detail::ProductRequest request{
      .a = read_scales("--scale-a", arguments.scale_a),
      .b = read_scales("--scale-b", arguments.scale_b),
      .bias = read_optional(arguments.bias),
      .c = read_optional(arguments.c),
      .transpose_b = arguments.transpose_b,
      .conversion = detail::choose_conversion(arguments.round, arguments.quantize, flag_of),
      .prune = arguments.prune,
      .options = options};
  request.a.format = stated_format(arguments.a_format);
  request.b.format = stated_format(arguments.b_format);
  request.a.block_scales = read_optional(arguments.block_scale_a);
  request.b.block_scales = read_optional(arguments.block_scale_b);
  request.a.positions = read_optional(arguments.a_positions);
  request.b.tables = read_optional(arguments.b_tables);
  return request;
}

detail::ProductRequest read_product(const ProductArguments& arguments, const GemmOptions& options) {
  detail::ProductRequest request = read_companions(arguments, options);
  complete(request.a, arguments.a.value_or(""), arguments.recipe.has_value());
  complete(request.b, arguments.b.value_or(""), arguments.recipe.has_value());
  return request;
}

void protect_inputs(const std::string& file, std::initializer_list<Text> inputs,
                    std::string_view option) {
  for (const Text& input : inputs) {
    std::error_code either_is_missing;
    if (input &&
        std::filesystem::equivalent(detail::parse_location(*input).path, file, either_is_missing)) {
      throw InvalidArgumentError(fmt::format("{} would overwrite the input {}", option, *input));
    }
  }
}

}  // namespace mmaemu::cli
