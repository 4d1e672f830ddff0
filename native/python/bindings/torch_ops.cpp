// The operations between a model's products, on fp32 values that Python owns.
#include "bindings/arguments.h"

namespace mmaemu::python {
namespace {

/// The address and the count.
using Floats = std::pair<std::uintptr_t, std::size_t>;

std::span<float> span_of(const Floats& floats) {
  return {static_cast<float*>(pointer_to(floats.first)), floats.second};
}

Matrix member_of(const View& stack, std::int64_t index) {
  const auto& [address, type, shape, strides] = stack;
  return {static_cast<const float*>(pointer_to(address)) + index * strides.at(0),
          parse_format(type),
          shape.at(1),
          shape.at(2),
          strides.at(1),
          strides.at(2)};
}

/// Each view is a stack of as many matrices.
void multiply_portably(const View& a, const View& b, const std::optional<View>& c, double alpha,
                       double beta, const Floats& out, std::optional<int> threads) {
  const std::int64_t count = std::get<2>(a).at(0);
  std::vector<PortableProduct> products;
  for (std::int64_t index = 0; index < count; ++index) {
    const std::size_t size = out.second / count;
    products.push_back({member_of(a, index), member_of(b, index),
                        span_of(out).subspan(index * size, size),
                        c ? std::optional(member_of(*c, index)) : std::nullopt, alpha, beta});
  }
  run_interruptibly({"auto", threads},
                    [&](const RunOptions& running) { run_portable(products, running); });
}

}  // namespace

void bind_torch_ops(nb::module_& module) {
  const nb::arg required;
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  module.def(
      "pointwise",
      [](const std::string& function, Floats values, double number) {
        pointwise(parse_pointwise(function), span_of(values), number);
      },
      without_gil);
  module.def(
      "sum_rows",
      [](Floats values, std::tuple<std::int64_t, int, std::int64_t, std::int64_t> layout,
         bool is_mean, Floats sums) {
        const auto [columns, element_bytes, first, step] = layout;
        return sum_rows(span_of(values), {columns, element_bytes, first, step}, is_mean,
                        span_of(sums));
      },
      without_gil);
  module.def(
      "softmax_rows",
      [](Floats values, std::int64_t columns) { return softmax_rows(span_of(values), columns); },
      without_gil);
  module.def(
      "scale_and_add",
      [](Floats accumulators, float alpha, Floats c, float beta) {
        scale_and_add(span_of(accumulators), alpha, span_of(c), beta);
      },
      without_gil);
  module.def("multiply_portably", multiply_portably, required, required, nb::arg().none(), required,
             required, required, nb::arg().none());
}

}  // namespace mmaemu::python
