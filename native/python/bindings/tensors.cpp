// Conversions and dot products.
#include "bindings/arguments.h"

namespace mmaemu::python {
namespace {

nb::object encode_exactly(const View& values, const std::string& format,
                          const nb::callable& allocate) {
  return to_array(to_operand(to_tensor(values, "an argument"), {parse_format(format)}).codes,
                  allocate);
}

/// The codes, and the scales of the tensor, the rows and the blocks. Each may be None.
nb::tuple quantize_values(const View& values, const std::string& format, const std::string& recipe,
                          bool in_tiles, const nb::callable& allocate) {
  const QuantizeOptions options{parse_format(format), parse_recipe(recipe), in_tiles};
  Quantized result;
  {
    const nb::gil_scoped_release without_gil;
    result = quantize(to_tensor(values, "the values"), options);
  }
  const auto give = [&](const std::optional<Matrix>& matrix) {
    return matrix ? to_array(*matrix, allocate) : nb::none();
  };
  return nb::make_tuple(
      give(result.codes),
      result.scale ? give(Matrix::row_major(&*result.scale, Format::fp32, 1, 1)) : nb::none(),
      give(result.line_scales), give(result.block_scales));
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
  module.def("encode", encode_exactly);
  module.def("quantize", quantize_values);
  module.def("dot", dot_rows, required, required, nb::arg().none(), required, required);
}

}  // namespace mmaemu::python
