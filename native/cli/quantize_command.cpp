// quantize and dequantize: values to a checkpoint's tensors, and back.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/options.h"
#include "cli/outputs.h"
#include "cli/product_files.h"
#include "io/location.h"
#include "request/checkpoint.h"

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
  std::vector<NamedMatrix> tensors = detail::quantize_for_checkpoint(
      read_input(arguments.input), {stated_format(arguments.format),
                                    stated_recipe(arguments.recipe).value_or(Recipe::tensorwise),
                                    arguments.tiles, arguments.sparse, arguments.lookup});
  for (NamedMatrix& tensor : tensors)
    tensor.name.insert(0, given_name.empty() ? "weight" : given_name);
  return save_and_list(arguments, path, tensors);
}

ExitCode dequantize_command(const QuantizeArguments& arguments) {
  detail::StoredOperand operand = read_stored(arguments.input, true);
  operand.format = stated_format(arguments.format);
  NamedMatrix values = dequantize(operand, stated_recipe(arguments.recipe));
  const std::string given_name = detail::parse_location(arguments.output).tensor;
  values.name = given_name.empty() ? "output" : given_name;
  return save_and_list(arguments, arguments.output, {values});
}

}  // namespace mmaemu::cli
