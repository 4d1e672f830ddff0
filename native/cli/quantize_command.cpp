// quantize and dequantize: values to a checkpoint's tensors, and back.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/product_files.h"
#include "io/location.h"
#include "request/checkpoint.h"
#include "support/memory.h"

namespace mmaemu::cli {
namespace {

ExitCode save_and_list(const QuantizeArguments& arguments, const std::string& location,
                       const std::vector<NamedMatrix>& tensors) {
  Outputs outputs;
  OutputFile* file = outputs.open(location, names_of(tensors));
  protect_inputs(file->path(), {arguments.input}, "--output");
  file->write(tensors);
  outputs.commit();

  Json list = Json::array();
  for (const auto& [label, matrix, shape, is_raw] : tensors) {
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
  detail::StoredOperand stored = read_stored(arguments.input, true);
  const Tensor& values = stored.elements;
  stored.format = stated_format(arguments.format);
  const std::optional<Recipe> recipe = stated_recipe(arguments.recipe);
  // A checkpoint's tensor keeps its codes and its scales.
  Quantized operand =
      stored.is_from_checkpoint
          ? settle(stored, recipe)
          : quantize(values, {stored.format, recipe.value_or(Recipe::tensorwise), arguments.tiles});
  if (stored.is_from_checkpoint && !arguments.sparse && !arguments.lookup) {
    throw InvalidArgumentError(arguments.input +
                               " is quantised already; dequantize gives its values");
  }
  if (arguments.sparse && arguments.lookup)
    throw InvalidArgumentError("an operand is sparse or has lookup tables, not both");
  if (arguments.sparse) operand = pruned(operand);
  if (arguments.lookup) operand = packed_for_lookup(operand);
  return save_and_list(
      arguments, path,
      checkpoint_tensors(operand, given_name.empty() ? "weight" : given_name, values.shape));
}

ExitCode dequantize_command(const QuantizeArguments& arguments) {
  detail::StoredOperand operand = read_stored(arguments.input, true);
  operand.format = stated_format(arguments.format);
  const Tensor exact = dequantize(settle(operand, stated_recipe(arguments.recipe)));
  const std::string given_name = detail::parse_location(arguments.output).tensor;
  NamedMatrix values{given_name.empty() ? "output" : given_name,
                     detail::build_matrix(Format::fp32, exact.rows(), exact.columns(),
                                          [&](std::int64_t row, std::int64_t k) {
                                            return encode(exact.value(row, k), Format::fp32);
                                          }),
                     operand.elements.shape};
  if (!values.shape.empty()) values.shape.back() = exact.columns();
  return save_and_list(arguments, arguments.output, {values});
}

}  // namespace mmaemu::cli
