// A product is planned first, so that Python allocates an output only for a call that can run.
#include <algorithm>

#include "bindings/arguments.h"
#include "cuda/dispatch.h"
#include "files/tensors.h"
#include "io/machine.h"
#include "plan/planner.h"
#include "support/memory.h"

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
  /// A refusal is kept, with what was found until then. `fetch` is for arrays on a device.
  Product(const nb::dict& arrays, const nb::dict& options, nb::object fetch)
      : fetch_(std::move(fetch)),
        request_(to_request(arrays, options)),
        outline_(outline_product(request_, as_keyword, loading_by(fetch_))) {
    detail::Planner planner(outline_.problem(), outline_.options);
    try {
      CallPlan call = planner.plan();
      plan_ = std::move(call.plan);
      warnings_ = std::move(call.warnings);
    } catch (const Error&) {
      warnings_ = planner.found().warnings;
      refusal_ = std::current_exception();
      has_foreign_scheme_ = has_foreign_scheme(planner.found());
    }
  }

  /// Made afresh: once raised, one that was kept would hold this object through its traceback.
  [[nodiscard]] nb::object refusal() const { return exception_of(refusal_); }

  [[nodiscard]] nb::list warnings() const { return to_python(warnings_); }

  /// As `mmaemu explain --json` has it, and the backend's own refusal.
  [[nodiscard]] nb::tuple describe(const std::string& backend) const {
    const Problem problem = outline_.problem();
    const Explanation explanation = explain_scaled_mm(problem, outline_.options, {backend});
    return nb::make_tuple(
        to_python(detail::explanation_json(problem, outline_.options, explanation)),
        exception_of(refusal_ ? refusal_ : explanation.refusal));
  }

  void check_fits() const {
    detail::check_fits_in_memory("the output", static_cast<double>(output_bytes(plan())));
  }

  [[nodiscard]] nb::list run(std::uintptr_t out, const Rows& rows, const std::string& backend,
                             std::optional<int> threads) const {
    RunReport report;
    run_interruptibly(backend, threads, [&](const RunOptions& running) {
      const Operands ready = operands(rows);
      detail::Gemm gemm = detail::bind_host_operands(ready.plan, ready.a, ready.b, ready.extras);
      gemm.out = static_cast<std::byte*>(pointer_to(out));
      report = cuda::run_anywhere(gemm, running);
    });
    return to_python(report.warnings);
  }

  /// What had to be converted on the host goes into an array of allocate(), and then to upload(),
  /// which gives its address on the device.
  [[nodiscard]] nb::list run_on_device(std::uintptr_t out, const Rows& rows,
                                       const std::string& backend, int device,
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
    Problem problem = plan().problem();
    problem.m = rows->second;
    GemmOptions of_part = options;
    of_part.extras = part.extras;
    return {plan_gemm(problem, of_part).plan, part.a, whole.b, part.extras};
  }

  [[nodiscard]] nb::object exception_of(const std::exception_ptr& thrown) const {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Error& error) {
      return to_python(error, has_foreign_scheme_ ? "SchemeError" : "");
    }
    return nb::none();
  }

  [[nodiscard]] const Plan& plan() const {
    if (!plan_) std::rethrow_exception(refusal_);
    return *plan_;
  }

  nb::object fetch_;
  detail::ProductRequest request_;
  detail::PreparedProduct outline_;
  std::optional<Plan> plan_;
  std::vector<Warning> warnings_;
  std::exception_ptr refusal_;
  bool has_foreign_scheme_ = false;
};

/// The plan as far as it comes, and the warnings.
nb::tuple plan_sizes(const ProblemTuple& sizes, const nb::dict& given) {
  const Problem problem = to_problem(sizes);
  const GemmOptions options = to_options(given);
  detail::Planner planner(problem, options);
  try {
    planner.plan();
  } catch (const Error&) {
    if (options.accumulate && !planner.found().decision) throw;
  }
  return nb::make_tuple(to_python(detail::plan_json(problem, options, planner.found())),
                        to_python(planner.found().warnings));
}

nb::object identify_output(const nb::dict& arrays, const nb::dict& options, const View& out,
                           bool exhaustive, bool slow, std::optional<int> threads) {
  detail::ProductRequest request = to_request(arrays, options);
  // MMAEMU_PROFILE does not limit the search.
  if (!options.contains("profile")) request.options.profile.clear();
  IdentifyOptions search{.exhaustive = exhaustive,
                         .either_orientation = false,
                         .slow = slow,
                         .fused_bias = options.contains("bias_order")};
  detail::Json found;
  run_interruptibly("auto", threads, [&](const RunOptions& running) {
    search.run = running;
    found = detail::to_json(
        run_identify(request, to_tensor(out, "out"), std::nullopt, search, as_keyword));
  });
  return to_python(found);
}

}  // namespace

void bind_product(nb::module_& module) {
  const nb::arg required;
  nb::class_<Product>(module, "Product")
      .def(nb::init<const nb::dict&, const nb::dict&, nb::object>(), required, required,
           nb::arg().none())
      .def_prop_ro("refusal", &Product::refusal)
      .def("warnings", &Product::warnings)
      .def("describe", &Product::describe)
      .def("check_fits", &Product::check_fits)
      .def("run", &Product::run, required, nb::arg().none(), required, nb::arg().none())
      .def("run_on_device", &Product::run_on_device, required, nb::arg().none(), required, required,
           required, required, required)
      .def("errors", &Product::errors);
  module.def("plan", plan_sizes);
  module.def("identify", identify_output, required, required, required, required, required,
             nb::arg().none());
}

}  // namespace mmaemu::python
