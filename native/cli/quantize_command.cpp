// quantize and dequantize: values to a checkpoint's tensors, and back.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "io/location.h"
#include "io/machine.h"
#include "numerics/matrices.h"
#include "support/naming.h"

namespace mmaemu::cli {
namespace {

detail::StoredOperand read_tensor_to_convert(const QuantizeArguments& arguments) {
  return read_stored(arguments.input,
                     {stated_format(arguments.format), stated_recipe(arguments.recipe)},
                     arguments.text);
}

ExitCode list_tensors(const QuantizeArguments& arguments, const std::string& location,
                      const std::vector<NamedMatrix>& tensors) {
  Json list = Json::array();
  for (const auto& [label, matrix, shape, is_raw, recipe] : tensors) {
    const std::string_view type = is_raw ? "bytes" : name(matrix.format);
    list.push_back({{"name", label}, {"shape", shape}, {"format", type}});
    if (!arguments.json)
      print_field(list.size() == 1 ? "tensors" : "",
                  fmt::format("{} {} {}", label, detail::shape_text(shape), type));
  }
  if (arguments.json) {
    print_json({{"output", location}, {"tensors", list}, {"validation", "ok"}});
  } else {
    print_field("output", location);
  }
  return fine;
}

}  // namespace

ExitCode quantize_command(const QuantizeArguments& arguments) {
  const auto [path, given_name] = detail::parse_location(arguments.output);
  if (detail::naming(path, [&] {
        return file_kind(detail::parse_location(arguments.output).path);
      }) != FileKind::safetensors) {
    throw InvalidArgumentError(path + ": codes and their scales need a .safetensors file");
  }
  if (arguments.sparse && arguments.lookup)
    throw InvalidArgumentError("an operand is sparse or has lookup tables, not both");
  const detail::StoredOperand stored = read_tensor_to_convert(arguments);
  if (stored.has_companions() && !arguments.sparse && !arguments.lookup) {
    throw InvalidArgumentError(arguments.input +
                               " is quantised already; dequantize gives its values");
  }
  const std::optional<Recipe> recipe = stated_recipe(arguments.recipe);
  // A checkpoint's tensor keeps its codes and its scales.
  const auto codes_of = [&](const detail::StoredOperand& given) {
    return given.has_companions()
               ? settle(given, recipe)
               : quantize(given.elements,
                          {given.format, recipe.value_or(Recipe::tensorwise), arguments.tiles});
  };
  const std::string name = given_name.empty() ? "weight" : given_name;

  // The names are known before the work is done, so a bad destination is refused first.
  detail::StoredOperand outline = stored;
  if (!stored.tables) outline.elements.data = nullptr;
  Quantized operand = codes_of(outline);
  if (arguments.sparse) operand.positions.emplace();
  if (arguments.lookup) operand.tables.emplace();
  Outputs outputs;
  OutputFile* file = outputs.open(path, names_of(checkpoint_tensors(operand, name)));

  operand = codes_of(stored);
  if (arguments.sparse) operand = pruned(operand);
  if (arguments.lookup) operand = packed_for_lookup(operand);
  const std::vector<NamedMatrix> tensors = checkpoint_tensors(operand, name, stored.elements.shape);
  file->write(tensors);
  outputs.commit();
  return list_tensors(arguments, path, tensors);
}

ExitCode dequantize_command(const QuantizeArguments& arguments) {
  const detail::StoredOperand operand = read_tensor_to_convert(arguments);
  const Tensor& codes = operand.elements;
  // Each value is a code, a double and a float.
  detail::check_fits_in_memory(
      "the values of " + codes.label,
      13.0 * static_cast<double>(codes.rows()) *
          static_cast<double>(depth_of(operand, operand.format, codes.columns())));
  Outputs outputs;
  OutputFile* file = outputs.open(arguments.output);
  const Tensor exact = dequantize(settle(operand, stated_recipe(arguments.recipe)));
  const std::string given_name = detail::parse_location(arguments.output).tensor;
  NamedMatrix values{given_name.empty() ? "output" : given_name,
                     detail::build_matrix(Format::fp32, exact.rows(), exact.columns(),
                                          [&](std::int64_t row, std::int64_t k) {
                                            return encode(exact.value(row, k), Format::fp32);
                                          }),
                     codes.shape};
  if (!values.shape.empty()) values.shape.back() = exact.columns();
  file->write({values});
  outputs.commit();
  return list_tensors(arguments, arguments.output, {values});
}

}  // namespace mmaemu::cli
