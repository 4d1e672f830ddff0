#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/input_files.h"
#include "cli/inputs.h"
#include "mmaemu/diff.h"
#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

void print_counts(const Diff& result) {
  if (result.mismatches() == 0) {
    print_field("equal", fmt::format("0 mismatches in {}", counted(result.elements, "element")));
    return;
  }
  print_field("differ", fmt::format("{} of {} ({:.3g}%)", result.mismatches(),
                                    counted(result.elements, "element"),
                                    100.0 * static_cast<double>(result.mismatches()) /
                                        static_cast<double>(result.elements)));
  print_field("", fmt::format("{} in value, {} in the sign of zero, {} in NaN payload",
                              result.value, result.zero_sign, result.nan_payload));
  if (result.one_nan > 0) print_field("", fmt::format("{} are NaN on one side", result.one_nan));
  if (result.value > result.one_nan) {
    print_field("ulps", fmt::format("at most {}, and {:.3g} on average where values differ",
                                    result.max_ulps, result.mean_ulps));
  }
}

void print_places(const Diff& result, std::span<const std::int64_t> shape, Format format) {
  const char* label = "first";
  for (const Mismatch& place : result.first) {
    print_field(
        std::exchange(label, ""),
        fmt::format("{}: {} ({}) and {} ({}){}",
                    detail::shape_text(detail::unravel(place.index, shape)),
                    value_text(place.x, format), hex(place.x, format), value_text(place.y, format),
                    hex(place.y, format), place.ulps ? ", " + counted(*place.ulps, "ulp") : ""));
  }
}

}  // namespace

ExitCode diff_command(const DiffArguments& arguments) {
  const Tensor x_tensor = read_input(arguments.x, arguments.text);
  const Tensor y_tensor = read_input(arguments.y, arguments.text);
  if (const auto reason = detail::shape_mismatch(x_tensor, y_tensor)) {
    if (arguments.json) {
      print_json({{"equal", false}, {"reason", *reason}, {"validation", "ok"}});
    } else {
      print(*reason);
    }
    return refused;
  }

  const detail::DiffRecord record =
      detail::run_diff(x_tensor, y_tensor, stated_format(arguments.format), arguments.round,
                       static_cast<std::size_t>(arguments.places));
  check_inputs_are_unchanged();
  const auto& [x, y, result, notes] = record;
  for (const std::string& note : notes) say("note", note);
  if (arguments.json) {
    Json json = detail::to_json(record);
    json["validation"] = "ok";
    print_json(json);
  } else {
    print_field("X", describe(x));
    print_field("Y", describe(y));
    print_counts(result);
    print_places(result, x.shape, x.operand.codes.format);
  }
  return result.mismatches() == 0 ? fine : refused;
}

}  // namespace mmaemu::cli
