// A product is planned first, so that Python allocates an output only for a call that can run.
#include <algorithm>

#include "bindings/placement.h"
#include "cuda/dispatch.h"
#include "files/tensors.h"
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

/// The addresses of its arrays must stay valid while it is used.
class Product {
 public:
  /// A refusal is kept, with what was found until then. `whole` is the sealed plan of a product
  /// that this is a part of.
  Product(const nb::dict& arrays, const nb::dict& options, nb::object gpu,
          const std::optional<std::string>& whole, bool with_hints)
      : placement_(std::move(gpu)),
        request_(in_environment(to_request(arrays, options))),
        outline_(outline_product(request_, as_keyword, placement_.remote())),
        planned_(whole ? Explanation{.plan = plan_for(outline_, detail::unseal(*whole))}
                       : detail::plan_call(outline_.problem(), outline_.options, with_hints)) {}

  /// Made afresh: once raised, one that was kept would hold this object through its traceback.
  [[nodiscard]] nb::object refusal() const { return exception_of(planned_.refusal); }

  [[nodiscard]] nb::list warnings() const { return to_python(planned_.warnings); }

  /// As `mmaemu explain --json` has it; the refusal, which may be the backend's; and the sealed
  /// plan.
  [[nodiscard]] nb::tuple describe() const {
    const Explanation explanation =
        cuda::with_any_backend(planned_, run_options(execution_of(request_)));
    return nb::make_tuple(
        to_python(detail::explanation_json(outline_.problem(), outline_.options, explanation)),
        exception_of(explanation.refusal), planned_.plan ? detail::seal(*planned_.plan) : "");
  }

  void check_fits() const { placement_.check_fits(static_cast<double>(output_bytes(plan()))); }

  [[nodiscard]] nb::list run(std::uintptr_t out, const Rows& rows) const {
    detail::Gemm gemm = bound();
    if (rows)
      gemm = part_of(with_tiles_on_host(gemm), {rows->first, rows->second}, {0, gemm.b.rows});
    const Plan own = plan().part(gemm.a.rows, gemm.b.rows);
    gemm.plan = &own;
    gemm.out = static_cast<std::byte*>(pointer_to(out));
    return placement_.run({gemm}, request_);
  }

  /// The same plan for other 16-bit operands on the host, at a small part of the cost of planning.
  [[nodiscard]] nb::list run_on(const View& a, const View& b, const std::optional<View>& bias,
                                std::uintptr_t out) const {
    Extras extras;
    if (bias) extras.bias = to_matrix(*bias);
    detail::Gemm gemm = detail::bind_host_operands(plan(), to_matrix(a), to_matrix(b), extras);
    gemm.out = static_cast<std::byte*>(pointer_to(out));
    return placement_.run({gemm}, request_);
  }

  /// The operands were quantised from a_values [M, K] and b_values [N, K].
  [[nodiscard]] nb::object errors(const View& out, const View& a_values,
                                  const View& b_values) const {
    const detail::Gemm gemm = bound();
    const GemmOptions& options = outline_.options;
    const Extras& extras = options.extras;
    const auto operand = [](const Matrix& codes, const Tensor& values, float scale,
                            const std::optional<Matrix>& lines,
                            const std::optional<Matrix>& blocks) {
      return Operand{
          .codes = codes, .scale = scale, .original = values, .scales = lines ? lines : blocks};
    };
    return to_python(detail::to_json(
        error_report(operand(gemm.a, to_tensor(a_values, "the input"), options.scale_a,
                             extras.row_scales, extras.block_scales_a),
                     operand(gemm.b.transposed(), to_tensor(b_values, "the weight").transposed(),
                             options.scale_b, extras.column_scales, extras.block_scales_b),
                     options, to_matrix(out), plan())));
  }

 private:
  [[nodiscard]] detail::Gemm bound() const {
    if (!outline_.is_outline) return detail::bind_prepared(outline_, plan());
    const detail::Remote remote = placement_.remote();
    return interruptibly(
        [&] { return bind_prepared(prepare_product(request_, as_keyword, remote), plan()); });
  }

  /// Tiles of A's scales are read to give some rows their own.
  [[nodiscard]] detail::Gemm with_tiles_on_host(detail::Gemm gemm) const {
    const detail::LoadTensor load = placement_.remote().load;
    if (auto& tiles = gemm.extras.block_scales_a; load && tiles && tiles->rows != gemm.a.rows) {
      const Matrix host = detail::view_of(load(detail::tensor_of(*tiles)), tiles->format);
      tiles = detail::build_matrix(
          host.format, host.rows, host.columns,
          [&](std::int64_t row, std::int64_t block) { return host.code(row, block); });
    }
    return gemm;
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

  Placement placement_;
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

/// A product of any number of dimensions. show(warnings) comes before any work, and allocate(shape)
/// gives the output's address.
void multiply(const nb::dict& arrays, const nb::dict& options, nb::object gpu,
              const nb::callable& show, const nb::callable& allocate) {
  const Placement placement(std::move(gpu));
  const detail::Remote remote = placement.remote();
  const detail::Request request = in_environment(to_request(arrays, options));
  const detail::Batch batch(request, as_keyword);
  const detail::PreparedProduct outline =
      outline_product(batch.member(batch.tallest()), as_keyword, remote);
  const Explanation planned = detail::plan_call(outline.problem(), outline.options);
  show(to_python(planned.warnings));
  const Plan& plan = detail::plan_in(planned);
  placement.check_fits(static_cast<double>(batch.rows()) * static_cast<double>(batch.columns()) *
                       info(plan.epilogue().format).bytes);
  auto* out =
      static_cast<std::byte*>(pointer_to(nb::cast<std::uintptr_t>(allocate(batch.shape()))));
  detail::BoundBatch bound =
      interruptibly([&] { return bind_batch(batch, plan, as_keyword, out, &outline, remote); });
  show(placement.run(std::move(bound.gemms), request));
}

nb::object identify_output(const nb::dict& arrays, const nb::dict& options, const View& out) {
  const detail::Request request = to_request(arrays, options);
  detail::Json found;
  run_interruptibly({"auto", request.threads}, [&](const RunOptions& running) {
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
      .def("run_on", &Product::run_on, required, required, nb::arg().none(), required)
      .def("errors", &Product::errors);
  module.def("plan", plan_sizes);
  module.def("multiply", multiply, required, required, nb::arg().none(), required, required);
  module.def("identify", identify_output);
}

}  // namespace mmaemu::python
