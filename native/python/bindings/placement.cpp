#include "bindings/placement.h"

#include <nanobind/stl/array.h>

#include <bit>

#include "cuda/dispatch.h"
#include "cuda/services.h"
#include "files/tensors.h"
#include "io/machine.h"

namespace mmaemu::python {

detail::Remote Placement::remote() const {
  if (gpu_.is_none()) return {};
  const auto view_of = [this](const Tensor& tensor) {
    return gpu_.attr("view_at")(std::bit_cast<std::uintptr_t>(tensor.data),
                                element_bytes(tensor.type),
                                std::pair(tensor.rows(), tensor.columns()), tensor.steps());
  };
  const auto load = [this, view_of](Tensor tensor) {
    if (tensor.owner || tensor.size() == 0) return tensor;
    const nb::gil_scoped_acquire with_gil;
    tensor.data = pointer_to(nb::cast<std::uintptr_t>(gpu_.attr("fetch")(view_of(tensor))));
    tensor.strides = {tensor.columns(), 1};
    return tensor;
  };
  const auto rearrange = [this, view_of](const Tensor& tensor, const detail::Axes5& axes) {
    const nb::gil_scoped_acquire with_gil;
    return pointer_to(nb::cast<std::uintptr_t>(
        gpu_.attr("rearrange")(view_of(tensor), axes.sizes, axes.strides)));
  };
  return {load, rearrange};
}

void Placement::check_fits(double bytes) const {
  if (gpu_.is_none()) detail::check_fits_in_memory("the output", bytes);
}

void Placement::upload(detail::Gemm& gemm) const {
  const auto move = [&](Matrix& matrix) {
    if (!matrix.owner) return;
    const nb::object copy = to_array(matrix, nb::cast<nb::callable>(gpu_.attr("allocate")));
    matrix = Matrix::row_major(pointer_to(nb::cast<std::uintptr_t>(gpu_.attr("upload")(copy))),
                               matrix.format, matrix.rows, matrix.columns);
  };
  for (const detail::Side side : {detail::Side::a, detail::Side::b})
    for_each_input(gemm, side, move);
}

nb::list Placement::run(std::vector<detail::Gemm> members, const detail::Request& request) const {
  std::optional<std::uintptr_t> stream;
  if (!gpu_.is_none()) {
    stream = nb::cast<std::uintptr_t>(gpu_.attr("stream"));
    for (detail::Gemm& member : members) upload(member);
  }
  RunReport report;
  run_interruptibly(execution_of(request), [&](const RunOptions& running) {
    report = stream ? cuda::run_on_device(members, {.backend = running.backend,
                                                    .device = running.device,
                                                    .stream = pointer_to(*stream),
                                                    .tf32_rounding = request.product_rounding(
                                                        detail::habits_of(request.options))})
                    : cuda::run_anywhere(std::move(members), running);
  });
  return to_python(report.warnings);
}

}  // namespace mmaemu::python
