#include "analysis/explain.h"

#include "kernel/backends.h"
#include "plan/planner.h"

namespace mmaemu {

Explanation detail::with_backend(Explanation planned, const std::string& backend) {
  try {
    const BackendChoice choice = Backends::built_in().choose(backend, plan_in(planned));
    planned.backend = choice.name;
    planned.warnings.insert(planned.warnings.end(), choice.warnings.begin(), choice.warnings.end());
  } catch (const InvalidArgumentError&) {
    throw;
  } catch (const Error&) {
    planned.refusal = std::current_exception();
  }
  return planned;
}

Explanation explain(const Problem& problem, const GemmOptions& options,
                    const std::string& backend) {
  return detail::with_backend(detail::plan_call(problem, options, true), backend);
}

}  // namespace mmaemu
