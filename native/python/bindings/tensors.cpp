// Files, seeded data, conversions and dot products.
#include "bindings/arguments.h"

namespace mmaemu::python {
namespace {

nb::object encode_tensor(const Tensor& tensor, Format format, bool round,
                         const nb::callable& allocate) {
  const OperandOptions options{format, round ? Conversion::round : Conversion::exact, "dtype"};
  Matrix codes;
  {
    const nb::gil_scoped_release without_gil;
    codes = to_operand(tensor, options).codes;
  }
  return to_array(codes, allocate);
}

nb::object encode_values(const View& values, const std::string& format, bool round,
                         const nb::callable& allocate) {
  return encode_tensor(to_tensor(values, "the values"), parse_format(format), round, allocate);
}

nb::object seeded_matrix(std::int64_t rows, std::int64_t columns, const std::string& format,
                         std::uint64_t seed, std::uint32_t stream, const nb::callable& allocate) {
  return to_array(random_matrix(rows, columns, parse_format(format), seed, stream), allocate);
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
                      bool round, const nb::callable& allocate) {
  const auto [tensor, notes] = load_tensor(location);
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
      give(dense_codes(operand)),
      operand.scale ? give(Matrix::row_major(&*operand.scale, Format::fp32, 1, 1)) : nb::none(),
      give(operand.line_scales), give(operand.block_scales),
      std::string(info(operand.recipe).name));
}

nb::tuple load_with_scales(const std::string& location, const std::optional<std::string>& format,
                           const nb::callable& allocate) {
  return to_arrays(
      load_quantized(location, format ? std::optional(parse_format(*format)) : std::nullopt),
      allocate);
}

nb::tuple quantize_values(const View& values, const std::string& format, const std::string& recipe,
                          bool in_tiles, const nb::callable& allocate) {
  const QuantizeOptions options{parse_format(format), parse_recipe(recipe), in_tiles};
  Quantized result;
  {
    const nb::gil_scoped_release without_gil;
    result = quantize(to_tensor(values, "the values"), options);
  }
  return to_arrays(result, allocate);
}

/// The results, and the warnings.
nb::tuple dot_rows(const View& a, const View& b, const std::optional<View>& c,
                   const nb::dict& given, const nb::callable& allocate) {
  const GemmOptions target = to_options(given);
  const std::optional<Matrix> start = c ? std::optional(to_matrix(*c)) : std::nullopt;
  DotResult result;
  {
    const nb::gil_scoped_release without_gil;
    result = dot(to_matrix(a), to_matrix(b), start,
                 {target.preset, start ? start->format : Format::fp32, target.profile, target.gpu,
                  target.catalog});
  }
  return nb::make_tuple(to_array(result.d, allocate), to_python(result.warnings));
}

}  // namespace

void bind_tensors(nb::module_& module) {
  const nb::arg required;
  module.def("encode", encode_values);
  module.def("random", seeded_matrix);
  module.def("load", load_matrix, required, nb::arg().none(), required, required);
  module.def("load_quantized", load_with_scales, required, nb::arg().none(), required);
  module.def("quantize", quantize_values);
  module.def("dot", dot_rows, required, required, nb::arg().none(), required, required);
}

}  // namespace mmaemu::python
