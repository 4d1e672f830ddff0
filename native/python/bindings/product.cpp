// A product is planned first, so that Python allocates an output only for a call that can run.
#include <algorithm>

#include "bindings/arguments.h"
#include "cuda/dispatch.h"
#include "files/tensors.h"
#include "io/machine.h"
#include "plan/planner.h"
#include "plan/sealed.h"
#include "support/memory.h"
#include "threads/products.h"

namespace mmaemu::python {
namespace {

using ProblemTuple = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::string, std::string>;

Problem to_problem(const ProblemTuple& given) {
  const auto& [m, n, k, a, b] = given;
  return {m, n, k, parse_format(a), parse_format(b)};
}

/// mmaemu counts another preset's scheme as an invalid argument.
bool has_foreign_scheme(const Explanation& found) {
  if (!found.mode || !found.decision || found.mode->schemes.empty()) return false;
  const SplitK& split = found.decision->split;
  return split.count > 1 && std::ranges::count(found.mode->schemes, split.scheme) == 0;
}

/// The first and the count; nothing for all.
using Rows = std::optional<std::pair<std::int64_t, std::int64_t>>;

/// fetch(label, shape, strides) gives a view of a copy on the host.
detail::LoadTensor loading_by(const nb::object& fetch) {
  if (fetch.is_none()) return {};
  return [&fetch](const Tensor& tensor) {
    if (tensor.owner) return tensor;
    const auto [down, across] = tensor.steps();
    Tensor copy =
        to_tensor(nb::cast<View>(fetch(tensor.label, std::pair(tensor.rows(), tensor.columns()),
                                       std::pair(down, across))),
                  tensor.label);
    copy.shape = tensor.shape;
    return copy;
  };
}

/// The addresses of its arrays must stay valid while it is used.
class Product {
 public:
  /// A refusal is kept, with what was found until then. `fetch` is for arrays on a device. `whole`
  /// is the sealed plan of a product that this is a part of.
  Product(const nb::dict& arrays, const nb::dict& options, nb::object fetch,
          const std::optional<std::string>& whole, bool with_hints)
      : fetch_(std::move(fetch)),
        request_(in_environment(to_request(arrays, options))),
        outline_(outline_product(request_, as_keyword, loading_by(fetch_))),
        planned_(whole ? Explanation{.plan = plan_for(outline_, detail::unseal(*whole))}
                       : detail::plan_call(outline_.problem(), outline_.options, with_hints)) {}

  /// Made afresh: once raised, one that was kept would hold this object through its traceback.
  [[nodiscard]] nb::object refusal() const { return exception_of(planned_.refusal); }

  [[nodiscard]] nb::list warnings() const { return to_python(planned_.warnings); }

  /// As `mmaemu explain --json` has it; the refusal, which may be the backend's; and the sealed
  /// plan.
  [[nodiscard]] nb::tuple describe() const {
    const Explanation explanation =
        cuda::with_any_backend(planned_, run_options({request_.backend, request_.threads}));
    return nb::make_tuple(
        to_python(detail::explanation_json(outline_.problem(), outline_.options, explanation)),
        exception_of(explanation.refusal), planned_.plan ? detail::seal(*planned_.plan) : "");
  }

  void check_fits() const {
    detail::check_fits_in_memory("the output", static_cast<double>(output_bytes(plan())));
  }

  [[nodiscard]] nb::list run(std::uintptr_t out, const Rows& rows) const {
    RunReport report;
    run_interruptibly(request_.backend, request_.threads, [&](const RunOptions& running) {
      const Operands ready = operands(rows);
      detail::Gemm gemm = detail::bind_host_operands(ready.plan, ready.a, ready.b, ready.extras);
      gemm.out = static_cast<std::byte*>(pointer_to(out));
      report = cuda::run_anywhere({gemm}, running);
    });
    return to_python(report.warnings);
  }

  /// What had to be converted on the host goes into an array of allocate(), and then to upload(),
  /// which gives its address on the device.
  [[nodiscard]] nb::list run_on_device(std::uintptr_t out, const Rows& rows, int device,
                                       std::uintptr_t stream, const nb::callable& allocate,
                                       const nb::callable& upload) const {
    Operands ready = operands(rows);
    const auto move_to_device = [&](Matrix& matrix) {
      if (!matrix.owner) return;
      const auto address = nb::cast<std::uintptr_t>(upload(to_array(matrix, allocate)));
      matrix = Matrix::row_major(pointer_to(address), matrix.format, matrix.rows, matrix.columns);
    };
    move_to_device(ready.a);
    move_to_device(ready.b);
    for (const detail::Side side : {detail::Side::a, detail::Side::b}) {
      for (std::optional<Matrix>* extra : detail::extras_of(ready.extras, side)) {
        if (*extra) move_to_device(**extra);
      }
    }
    const std::string backend = run_options({request_.backend}).backend;
    RunReport report;
    {
      const nb::gil_scoped_release without_gil;
      report = run_gemm_on_device(ready.plan, ready.a, ready.b, ready.extras, pointer_to(out),
                                  {backend, device, pointer_to(stream)});
    }
    return to_python(report.warnings);
  }

  /// The operands were quantised from a_values [M, K] and b_values [N, K].
  [[nodiscard]] nb::object errors(const View& out, const View& a_values,
                                  const View& b_values) const {
    const Operands ready = operands({});
    const GemmOptions& options = outline_.options;
    const Extras& extras = options.extras;
    const auto operand = [](const Matrix& codes, const Tensor& values, float scale,
                            const std::optional<Matrix>& lines,
                            const std::optional<Matrix>& blocks) {
      return Operand{
          .codes = codes, .scale = scale, .original = values, .scales = lines ? lines : blocks};
    };
    return to_python(detail::to_json(
        error_report(operand(ready.a, to_tensor(a_values, "the input"), options.scale_a,
                             extras.row_scales, extras.block_scales_a),
                     operand(ready.b, to_tensor(b_values, "the weight").transposed(),
                             options.scale_b, extras.column_scales, extras.block_scales_b),
                     options, to_matrix(out), plan())));
  }

 private:
  struct Operands {
    Plan plan;
    Matrix a;
    Matrix b;
    Extras extras;
  };

  [[nodiscard]] Operands operands(const Rows& rows) const {
    const detail::LoadTensor load = loading_by(fetch_);
    std::optional<detail::PreparedProduct> prepared;
    if (outline_.is_outline) prepared = prepare_product(request_, as_keyword, load);
    const auto& [shape, a, b, options, is_outline] = prepared ? *prepared : outline_;
    Operands whole{plan(), a.operand.codes, b.operand.codes, options.extras};
    if (!rows) return whole;

    // Tiles of scales are read to give the part its own.
    if (auto& tiles = whole.extras.block_scales_a; load && tiles && tiles->rows != shape.sizes.m) {
      Tensor remote = detail::tensor_of(*tiles);
      remote.label = request_.scales[0] ? "scale_a" : "scale_a.values";
      const Matrix host = detail::view_of(load(remote), tiles->format);
      tiles = detail::build_matrix(
          host.format, host.rows, host.columns,
          [&](std::int64_t row, std::int64_t block) { return host.code(row, block); });
    }
    const detail::Gemm part = part_of(detail::bind_operands(plan(), whole.a, whole.b, whole.extras),
                                      {rows->first, rows->second}, {0, shape.sizes.n});
    return {plan().part(rows->second, shape.sizes.n), part.a, whole.b, part.extras};
  }

  [[nodiscard]] nb::object exception_of(const std::exception_ptr& thrown) const {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Error& error) {
      return to_python(error,
                       planned_.refusal && has_foreign_scheme(planned_) ? "SchemeError" : "");
    }
    return nb::none();
  }

  [[nodiscard]] const Plan& plan() const { return detail::plan_in(planned_); }

  nb::object fetch_;
  detail::Request request_;
  detail::PreparedProduct outline_;
  Explanation planned_;
};

/// The plan as far as it comes, and the warnings. With `needs_split`, a refusal before that is
/// thrown.
nb::tuple plan_sizes(const ProblemTuple& sizes, const nb::dict& given, bool needs_split) {
  const Problem problem = to_problem(sizes);
  const GemmOptions options = in_environment(to_request({}, given)).options;
  const Explanation found = detail::plan_call(problem, options);
  if (needs_split && !found.decision) std::rethrow_exception(found.refusal);
  return nb::make_tuple(to_python(detail::plan_json(problem, options, found)),
                        to_python(found.warnings));
}

/// A product of any number of dimensions, on the host. show(warnings) comes before any work, and
/// allocate(shape) gives the output's address.
void multiply(const nb::dict& arrays, const nb::dict& options, const nb::callable& show,
              const nb::callable& allocate) {
  const detail::Request request = in_environment(to_request(arrays, options));
  const detail::Batch batch(request, as_keyword);
  const detail::PreparedProduct outline =
      outline_product(batch.member(batch.tallest()), as_keyword);
  const Explanation planned = detail::plan_call(outline.problem(), outline.options);
  show(to_python(planned.warnings));
  const Plan& plan = detail::plan_in(planned);
  detail::check_fits_in_memory("the output", static_cast<double>(batch.rows()) *
                                                 static_cast<double>(batch.columns()) *
                                                 info(plan.epilogue().format).bytes);
  auto* out =
      static_cast<std::byte*>(pointer_to(nb::cast<std::uintptr_t>(allocate(batch.shape()))));
  RunReport report;
  run_interruptibly(request.backend, request.threads, [&](const RunOptions& running) {
    report = run_batch(batch, plan, as_keyword, out, running);
  });
  show(to_python(report.warnings));
}

nb::object identify_output(const nb::dict& arrays, const nb::dict& options, const View& out) {
  const detail::Request request = to_request(arrays, options);
  detail::Json found;
  run_interruptibly("auto", request.threads, [&](const RunOptions& running) {
    found = detail::to_json(identify_here(
        request, to_tensor(out, "out"), {.run = running, .either_orientation = false}, as_keyword));
  });
  return to_python(found);
}

}  // namespace

void bind_product(nb::module_& module) {
  const nb::arg required;
  nb::class_<Product>(module, "Product")
      .def(nb::init<const nb::dict&, const nb::dict&, nb::object, const std::optional<std::string>&,
                    bool>(),
           required, required, nb::arg().none(), nb::arg().none(), required)
      .def_prop_ro("refusal", &Product::refusal)
      .def("warnings", &Product::warnings)
      .def("describe", &Product::describe)
      .def("check_fits", &Product::check_fits)
      .def("run", &Product::run, required, nb::arg().none())
      .def("run_on_device", &Product::run_on_device, required, nb::arg().none(), required, required,
           required, required)
      .def("errors", &Product::errors);
  module.def("plan", plan_sizes);
  module.def("multiply", multiply);
  module.def("identify", identify_output);
}

}  // namespace mmaemu::python
