#include "mmaemu/special.h"

#include <fmt/format.h>

#include "kernel/backends.h"
#include "numerics/float_mode.h"
#include "numerics/special_functions.h"
#include "support/strings.h"

namespace mmaemu {

Special parse_special(std::string_view text) {
  constexpr std::array<std::string_view, 7> names{"ex2",   "lg2",  "rcp", "rsq",
                                                  "exp2f", "expf", "logf"};
  return static_cast<Special>(detail::index_of_name("special function", names, text));
}

void special(Special function, std::span<const float> x, std::span<float> y,
             const std::string& backend) {
  if (x.size() != y.size())
    throw InvalidArgumentError(fmt::format("x has {} values, and y {}", x.size(), y.size()));
  const detail::Kernels* target = detail::Backends::built_in().choose(backend).target;
  const detail::DefaultFloatMode float_mode;
  const std::size_t vectorised = target != nullptr ? x.size() - x.size() % detail::most_lanes : 0;
  if (target != nullptr) target->special(function, x.data(), y.data(), vectorised);
  for (std::size_t i = vectorised; i < x.size(); ++i) y[i] = detail::special_of(function, x[i]);
}

}  // namespace mmaemu
