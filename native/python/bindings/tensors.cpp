// Files, seeded data, conversions and dot products.
#include <bit>

#include "bindings/arguments.h"
#include "io/location.h"

namespace mmaemu::python {
namespace {

nb::object encode_tensor(const Tensor& tensor, Format format, bool round,
                         const nb::callable& allocate, bool signed_are_values = false) {
  const OperandOptions options{.format = format,
                               .conversion = round ? Conversion::round : Conversion::exact,
                               .format_option = "dtype",
                               .signed_are_values = signed_are_values};
  return to_array(interruptibly([&] { return to_operand(tensor, options).codes; }), allocate);
}

nb::object encode_values(const View& values, const std::string& format, bool round,
                         const nb::callable& allocate) {
  return encode_tensor(to_tensor(values, "the values"), parse_format(format), round, allocate,
                       true);
}

std::optional<Format> to_format(const std::optional<std::string>& text) {
  return text ? std::optional(parse_format(*text)) : std::nullopt;
}

nb::object seeded_matrix(std::int64_t rows, std::int64_t columns, const std::string& format,
                         std::uint64_t seed, std::uint32_t stream, const nb::callable& allocate) {
  return to_array(random_matrix(rows, columns, parse_format(format), seed, stream), allocate);
}

nb::object revealing_values(std::int64_t rows, std::int64_t columns, const std::string& format,
                            const std::string& recipe, std::uint64_t seed, std::uint32_t stream,
                            const nb::callable& allocate) {
  return to_array(
      revealing_matrix(rows, columns, parse_format(format), parse_recipe(recipe), seed, stream),
      allocate);
}

/// Its own type where that is a format, and otherwise fp64.
nb::object values_of(const Tensor& tensor, const nb::callable& allocate) {
  if (const auto own = format_of(tensor.type)) return encode_tensor(tensor, *own, false, allocate);
  if (is_bit_pattern(tensor.type))
    throw InvalidArgumentError(tensor.label + " holds raw bit patterns, so dtype must name them");
  const auto [array, address] = nb::cast<std::pair<nb::object, std::uintptr_t>>(
      allocate("fp64", tensor.rows(), tensor.columns()));
  auto* next = static_cast<double*>(pointer_to(address));
  for (std::int64_t row = 0; row < tensor.rows() && tensor.columns() > 0; ++row) {
    for (std::int64_t column = 0; column < tensor.columns(); ++column)
      *next++ = tensor.value(row, column);
  }
  return array;
}

/// The matrix, and notes on what was left out.
nb::tuple load_matrix(const std::string& location, const std::optional<std::string>& format,
                      bool round, std::optional<bool> header, std::optional<bool> index,
                      const nb::callable& allocate) {
  const auto [tensor, notes] = load_tensor(location, TextOptions{header, index});
  return nb::make_tuple(format ? encode_tensor(tensor, parse_format(*format), round, allocate)
                               : values_of(tensor, allocate),
                        notes);
}

/// The codes; the scales of the tensor, the rows and the blocks, which may be None; the recipe.
nb::tuple to_arrays(const Quantized& operand, const nb::callable& allocate) {
  const auto give = [&](const std::optional<Matrix>& matrix) {
    return matrix ? to_array(*matrix, allocate) : nb::none();
  };
  return nb::make_tuple(
      give(interruptibly([&] { return dense_codes(operand); })),
      operand.scale ? give(Matrix::row_major(&*operand.scale, Format::fp32, 1, 1)) : nb::none(),
      give(operand.line_scales), give(operand.block_scales),
      std::string(info(operand.recipe).name));
}

/// What to_arrays() gives; the static scale for the input; and scaled_mm()'s further arguments.
nb::tuple load_with_scales(const std::string& location, const std::optional<std::string>& format,
                           const nb::callable& allocate) {
  const detail::StoredOperand stored =
      detail::load_stored(location, {.format = to_format(format), .format_option = "dtype"})
          .operand;
  const Quantized operand = interruptibly([&] { return settle(stored, std::nullopt); });
  const auto& [recipe, bias, c, scale_result] = stored.saved;
  nb::dict options;
  if (operand.positions) options["sparse_a"] = true;
  if (operand.tables) options["lookup_b"] = true;
  if (recipe || operand.recipe == Recipe::rowwise_swapped)
    options["recipe"] = std::string(name(operand.recipe));
  for (const auto& [key, tensor] :
       {std::pair{"bias", &bias}, {"c", &c}, {"scale_result", &scale_result}}) {
    if (*tensor) options[key] = values_of(**tensor, allocate);
  }
  const nb::object input_scale = operand.input_scales
                                     ? to_array(*operand.input_scales, allocate).attr("ravel")()
                                     : nb::cast(operand.input_scale);
  return nb::make_tuple(to_arrays(operand, allocate), input_scale, options, stored.elements.shape,
                        stored.has_scales_by_matrix);
}

nb::tuple quantize_values(const View& values, const std::string& format, const std::string& recipe,
                          bool in_tiles, std::optional<double> scale,
                          const nb::callable& allocate) {
  QuantizeOptions options{parse_format(format), parse_recipe(recipe), in_tiles};
  if (scale) options.scale = std::bit_cast<float>(encode(*scale, Format::fp32));
  const Tensor tensor = to_tensor(values, "the values");
  return to_arrays(interruptibly([&] { return quantize(tensor, options); }), allocate);
}

/// The results, and the warnings.
nb::tuple dot_rows(const nb::dict& arrays, const nb::dict& given, const nb::callable& allocate) {
  detail::Request request = in_environment(to_request(arrays, given));
  if (!request.states_accumulator && request.c && request.c->type == ElementType::fp16)
    request.options.accumulator = Format::fp16;
  const DotResult result = interruptibly([&] { return run_dot(request).result; });
  return nb::make_tuple(to_array(result.d, allocate), to_python(result.warnings));
}

}  // namespace

void bind_tensors(nb::module_& module) {
  const nb::arg required;
  module.def("encode", encode_values);
  module.def("random", seeded_matrix);
  module.def("revealing", revealing_values);
  module.def("load", load_matrix, required, nb::arg().none(), required, nb::arg().none(),
             nb::arg().none(), required);
  module.def("load_quantized", load_with_scales, required, nb::arg().none(), required);
  module.def("quantize", quantize_values, required, required, required, required, nb::arg().none(),
             required);
  module.def("dot", dot_rows);
}

}  // namespace mmaemu::python
