// A product is planned first, so that Python allocates an output only for a call that can run.
#include <algorithm>

#include "bindings/arguments.h"
#include "cuda/dispatch.h"
#include "io/machine.h"
#include "plan/planner.h"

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

/// a [M, K] and b [K, N] on the host, compressed if the options ask for that.
struct HostOperands {
  Matrix a;
  Matrix b;
  GemmOptions options;

  HostOperands(const View& given_a, const View& given_b, GemmOptions given, bool prunes)
      : a(to_matrix(given_a)), b(to_matrix(given_b)), options(std::move(given)) {
    if (options.sparse_a) {
      const SparseMatrix sparse = compress_sparse(a, prunes);
      a = sparse.values;
      options.extras.a_positions = sparse.positions;
    }
    if (options.lookup_b) {
      const LookupMatrix packed = pack_lookup(b.transposed());
      b = packed.indices.transposed();
      options.extras.b_tables = packed.tables;
    }
  }
};

/// The addresses among its options must stay valid while it is used.
class Product {
 public:
  /// A refusal is kept, with what was found until then.
  Product(const ProblemTuple& problem, const nb::dict& options)
      : problem_(to_problem(problem)), options_(to_options(options)), prunes_(prunes(options)) {
    detail::Planner planner(problem_, options_);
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
    const Explanation explanation = explain_scaled_mm(problem_, options_, {backend});
    return nb::make_tuple(to_python(detail::explanation_json(problem_, options_, explanation)),
                          exception_of(refusal_ ? refusal_ : explanation.refusal));
  }

  void check_fits() const {
    detail::check_fits_in_memory("the output", static_cast<double>(output_bytes(plan())));
  }

  [[nodiscard]] nb::list run(const View& a, const View& b, std::uintptr_t out,
                             const std::string& backend, std::optional<int> threads) const {
    RunReport report;
    run_interruptibly(backend, threads, [&](const RunOptions& running) {
      const HostOperands host(a, b, options_, prunes_);
      detail::Gemm gemm = detail::bind_host_operands(plan(), host.a, host.b, host.options.extras);
      gemm.out = static_cast<std::byte*>(pointer_to(out));
      report = cuda::run_anywhere(gemm, running);
    });
    return to_python(report.warnings);
  }

  [[nodiscard]] nb::list run_on_device(const View& a, const View& b, std::uintptr_t out,
                                       const std::string& backend, int device,
                                       std::uintptr_t stream) const {
    RunReport report;
    {
      const nb::gil_scoped_release without_gil;
      report = run_gemm_on_device(plan(), to_matrix(a), to_matrix(b), options_.extras,
                                  pointer_to(out), {backend, device, pointer_to(stream)});
    }
    return to_python(report.warnings);
  }

  /// The operands were quantised from a_values [M, K] and b_values [N, K].
  [[nodiscard]] nb::object errors(const View& a, const View& b, const View& out,
                                  const View& a_values, const View& b_values) const {
    const Extras& extras = options_.extras;
    const auto operand = [](const View& codes, const Tensor& values, float scale,
                            const std::optional<Matrix>& lines,
                            const std::optional<Matrix>& blocks) {
      return Operand{.codes = to_matrix(codes),
                     .scale = scale,
                     .original = values,
                     .scales = lines ? lines : blocks};
    };
    return to_python(detail::to_json(
        error_report(operand(a, to_tensor(a_values, "the input"), options_.scale_a,
                             extras.row_scales, extras.block_scales_a),
                     operand(b, to_tensor(b_values, "the weight").transposed(), options_.scale_b,
                             extras.column_scales, extras.block_scales_b),
                     options_, to_matrix(out), plan())));
  }

 private:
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

  Problem problem_;
  GemmOptions options_;
  bool prunes_;
  std::optional<Plan> plan_;
  std::vector<Warning> warnings_;
  std::exception_ptr refusal_;
  bool has_foreign_scheme_ = false;
};

/// The decision alone, with none of the platform's rejections; and the warnings.
nb::tuple resolve_split(const ProblemTuple& problem, const nb::dict& given) {
  GemmOptions options = to_options(given);
  options.accumulate = true;
  detail::Planner planner(to_problem(problem), options);
  try {
    planner.plan();
  } catch (const UnsupportedFeatureError&) {
    if (!planner.found().decision) throw;
  }
  const Explanation& found = planner.found();
  return nb::make_tuple(to_python(detail::plan_json(to_problem(problem), options, found)["split"]),
                        to_python(found.warnings));
}

nb::object identify_output(const View& a, const View& b, const View& out, const nb::dict& given,
                           bool exhaustive, std::optional<int> threads) {
  GemmOptions options = to_options(given);
  // MMAEMU_PROFILE does not limit the search.
  if (!given.contains("profile")) options.profile.clear();
  const bool is_pruned = prunes(given);
  Identification result;
  run_interruptibly("auto", threads, [&](const RunOptions& running) {
    const HostOperands host(a, b, options, is_pruned);
    result =
        identify(host.a, host.b, to_matrix(out), host.options, {true, exhaustive, running, false});
  });
  return to_python(detail::to_json(result, false));
}

}  // namespace

void bind_product(nb::module_& module) {
  const nb::arg required;
  nb::class_<Product>(module, "Product")
      .def(nb::init<const ProblemTuple&, const nb::dict&>())
      .def_prop_ro("refusal", &Product::refusal)
      .def("warnings", &Product::warnings)
      .def("describe", &Product::describe)
      .def("check_fits", &Product::check_fits)
      .def("run", &Product::run, required, required, required, required, nb::arg().none())
      .def("run_on_device", &Product::run_on_device)
      .def("errors", &Product::errors);
  module.def("resolve_split", resolve_split);
  module.def("identify", identify_output, required, required, required, required, required,
             nb::arg().none());
}

}  // namespace mmaemu::python
