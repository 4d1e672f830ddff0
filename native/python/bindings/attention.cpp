// Attention is planned first, so that Python allocates an output only for a call that can run.
#include "threads/attention.h"

#include "bindings/arguments.h"
#include "report/attention_json.h"
#include "threads/products.h"

namespace mmaemu::python {
namespace {

ScoreMask to_mask(const std::optional<View>& view) {
  if (!view) return {};
  const auto& [address, type, shape, strides] = *view;
  return {static_cast<const float*>(pointer_to(address)), strides.at(0), strides.at(1),
          strides.at(2)};
}

/// The addresses of its arrays must stay valid while it is used.
class Attention {
 public:
  Attention(const std::vector<View>& views, const nb::dict& arrays, const nb::dict& options)
      : stated_(with_format(to_request(arrays, options), std::get<1>(views.at(0)))),
        request_(in_environment(stated_)),
        tensors_{{{to_tensor(views.at(0), "q")},
                  {to_tensor(views.at(1), "k")},
                  {to_tensor(views.at(2), "v")}}},
        outline_(request_, tensors_) {}

  [[nodiscard]] nb::object explain() const {
    return to_python(detail::to_json(detail::AttentionExplanation(outline_, backend())));
  }

  /// show(warnings) comes before any work, and allocate(format, lse_shape) gives the addresses of
  /// the output and the log-sum-exp. A mask is fp32 [batch, heads, queries, keys].
  void run(const nb::callable& show, const nb::callable& allocate,
           const std::optional<View>& mask) const {
    const AttentionPlan plan = planned(show);
    const AttentionProblem& problem = plan.problem();
    detail::check_attention_fits(problem);
    const auto addresses = nb::cast<std::pair<std::uintptr_t, std::uintptr_t>>(
        allocate(std::string(name(problem.out_format())), outline_.lse_shape()));
    const std::span out(static_cast<std::byte*>(pointer_to(addresses.first)), output_bytes(plan));
    const std::span lse(static_cast<float*>(pointer_to(addresses.second)), problem.rows());
    RunReport report;
    run_interruptibly(execution_of(request_), [&](const RunOptions& running) {
      report = run_attention(plan, inputs().operands, out, lse, running, to_mask(mask));
      if (!outline_.has_tokens_first) return;
      const Matrix own = outline_.laid_out(
          Matrix::row_major(out.data(), problem.out_format(), problem.rows(), problem.size));
      std::copy_n(static_cast<const std::byte*>(own.data), out.size(), out.data());
    });
    show(to_python(report.warnings));
  }

  [[nodiscard]] nb::object errors(const nb::callable& show) const {
    const AttentionPlan plan = planned(show);
    return to_python(
        detail::to_json(interruptibly([&] { return inputs().errors(plan, backend()); })));
  }

  [[nodiscard]] nb::object identify(const View& out) const {
    const detail::AttentionOutline outline(for_search(stated_), tensors_);
    detail::Json found;
    run_interruptibly(execution_of(request_), [&](const RunOptions& running) {
      found = detail::to_json(
          search_attention(outline, to_tensor(out, "out"), inputs().operands, running));
    });
    return to_python(found);
  }

 private:
  [[nodiscard]] std::string backend() const { return run_options(execution_of(request_)).backend; }

  /// Python converts no value.
  static detail::Request with_format(detail::Request request, const std::string& format) {
    request.a.format = parse_format(format);
    return request;
  }

  [[nodiscard]] AttentionPlan planned(const nb::callable& show) const {
    const PlannedAttention found = plan_attention(outline_.problem, outline_.options);
    show(to_python(found.warnings));
    return found.plan;
  }

  [[nodiscard]] detail::AttentionInputs inputs() const { return {request_, tensors_, outline_}; }

  detail::Request stated_;
  detail::Request request_;
  detail::AttentionTensors tensors_;
  detail::AttentionOutline outline_;
};

}  // namespace

void bind_attention(nb::module_& module) {
  nb::class_<Attention>(module, "Attention")
      .def(nb::init<const std::vector<View>&, const nb::dict&, const nb::dict&>())
      .def("explain", &Attention::explain)
      .def("run", &Attention::run, nb::arg(), nb::arg(), nb::arg().none())
      .def("errors", &Attention::errors)
      .def("identify", &Attention::identify);
  module.def("special", [](const std::string& function, std::uintptr_t values, std::size_t count) {
    const std::span in_place(static_cast<float*>(pointer_to(values)), count);
    const nb::gil_scoped_release without_gil;
    special(parse_special(function), in_place, in_place);
  });
}

}  // namespace mmaemu::python
