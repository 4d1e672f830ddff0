#include "cli/options.h"

#include <fmt/format.h>

#include "cli/inputs.h"
#include "mmaemu/environment.h"
#include "support/strings.h"

namespace mmaemu::cli {

std::optional<Tf32Rounding> stated_rounding(const Text& text) {
  return text ? std::optional(parse_tf32_rounding(*text)) : std::nullopt;
}

std::optional<Recipe> stated_recipe(const Text& text) {
  return text && detail::lowercase(*text) != "auto" ? std::optional(parse_recipe(*text))
                                                    : std::nullopt;
}

/// "MB" is not taken: a table is searched for the exact size, and it could mean either.
std::int64_t parse_workspace(const std::string& text) {
  std::string number = detail::lowercase(text);
  std::int64_t unit = 1;
  for (const auto& [suffix, shift] : {std::pair{"kib", 10}, {"mib", 20}, {"gib", 30}}) {
    if (unit != 1 || !number.ends_with(suffix)) continue;
    number.resize(number.size() - 3);
    unit <<= shift;
  }
  const auto count = detail::parse_integer(detail::trim(number));
  if (count && *count >= 0 && *count <= max_workspace / unit) return *count * unit;
  throw InvalidArgumentError(fmt::format(
      "--workspace takes up to 2^40 bytes, as in 4194304 or 4MiB, not {}", detail::quote(text)));
}

GemmOptions parse_options(const PlanArguments& arguments) {
  GemmOptions options{.preset = arguments.preset,
                      .fast = arguments.fast,
                      .accumulate = arguments.accumulate,
                      .profile = arguments.profile,
                      .gpu = arguments.gpu,
                      .strict = arguments.strict,
                      .recipe = stated_recipe(arguments.recipe),
                      .restart = arguments.restart,
                      .sparse_a = arguments.sparse_a,
                      .lookup_b = arguments.lookup_b};
  if (arguments.scale_order) options.scale_order = parse_scale_order(*arguments.scale_order);
  if (arguments.bias_order) options.bias_order = parse_bias_order(*arguments.bias_order);
  if (arguments.splitk) options.splitk = parse_splitk(*arguments.splitk);
  if (arguments.out_dtype) options.out_dtype = parse_format(*arguments.out_dtype);
  if (arguments.workspace) options.workspace = parse_workspace(*arguments.workspace);
  return with_environment(options);
}

Problem problem_of(const Shape& shape, const PlanArguments& arguments, const GemmOptions& options) {
  const Format usual = info(options.recipe.value_or(Recipe::tensorwise)).element_format;
  return {shape.m, shape.n, shape.k, stated_format(arguments.a_format).value_or(usual),
          stated_format(arguments.b_format).value_or(usual)};
}

}  // namespace mmaemu::cli
