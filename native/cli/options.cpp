#include "cli/options.h"

#include <fmt/format.h>

#include "cli/inputs.h"
#include "io/location.h"
#include "mmaemu/environment.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

float read_scale(const char* option, const Text& text) {
  if (!text) return 1;
  if (const auto number = parse_float(*text)) return *number;
  return detail::naming(fmt::format("{} takes a number or a file", option),
                        [&] { return to_scale(read_input(*text)); });
}

}  // namespace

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
                      .scale_a = read_scale("--scale-a", arguments.scale_a),
                      .scale_b = read_scale("--scale-b", arguments.scale_b),
                      .scale_result = read_scale("--scale-result", arguments.scale_result),
                      .accumulate = arguments.accumulate,
                      .profile = arguments.profile,
                      .gpu = arguments.gpu,
                      .strict = arguments.strict};
  if (arguments.splitk) options.splitk = parse_splitk(*arguments.splitk);
  if (arguments.out_dtype) options.out_dtype = parse_format(*arguments.out_dtype);
  if (arguments.workspace) options.workspace = parse_workspace(*arguments.workspace);
  return with_environment(options);
}

Problem problem_of(const Shape& shape, const PlanArguments& arguments) {
  return {shape.m, shape.n, shape.k, stated_format(arguments.a_format).value_or(Format::e4m3),
          stated_format(arguments.b_format).value_or(Format::e4m3)};
}

}  // namespace mmaemu::cli
