#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "mmaemu/diff.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

struct CommonFormat {
  Format format;
  bool assumed;
};

/// The stated format, else the one that either file has, else the default for raw bits or values.
CommonFormat common_format(const Tensor& x, const Tensor& y, const Text& stated) {
  if (stated) return {parse_format(*stated), false};
  const auto x_format = format_of(x.type);
  const auto y_format = format_of(y.type);
  if (x_format && y_format && x_format != y_format) {
    throw InvalidArgumentError(
        fmt::format("{} is {} and {} is {}, so their bits cannot be compared", x.label,
                    name(x.type), y.label, name(y.type)),
        {{"format", "fp32", "to compare their values"}});
  }
  if (x_format) return {*x_format, false};
  if (y_format) return {*y_format, false};
  const auto either_is = [&](ElementType type) { return x.type == type || y.type == type; };
  if (either_is(ElementType::bits8)) return {Format::e4m3, true};
  return {either_is(ElementType::bits16) ? Format::bf16 : Format::fp32, true};
}

/// Text has two dimensions, so [2, 3, 4] agrees with [6, 4], and [5] with [5, 1] and [1, 5].
bool agree_in_shape(const Tensor& x, const Tensor& y) {
  if (x.shape.size() == y.shape.size()) return x.shape == y.shape;
  if (x.rows() == y.rows() && x.columns() == y.columns()) return true;
  return x.rows() == y.columns() && x.columns() == y.rows() && (x.rows() == 1 || y.rows() == 1);
}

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

Json to_json(const Diff& result, const Input& x, const Input& y) {
  const Format format = x.operand.codes.format;
  Json places = Json::array();
  for (const Mismatch& place : result.first) {
    places.push_back({{"index", detail::unravel(place.index, x.shape)},
                      {"x", json_number(decode(place.x, format))},
                      {"y", json_number(decode(place.y, format))},
                      {"x_bits", hex(place.x, format)},
                      {"y_bits", hex(place.y, format)},
                      {"ulps", place.ulps ? Json(*place.ulps) : Json()}});
  }
  return {{"equal", result.mismatches() == 0},
          {"x", x.to_json()},
          {"y", y.to_json()},
          {"elements", result.elements},
          {"mismatches", result.mismatches()},
          {"zero_sign", result.zero_sign},
          {"nan_payload", result.nan_payload},
          {"value", result.value},
          {"one_nan", result.one_nan},
          {"max_ulps", result.max_ulps},
          {"mean_ulps", result.mean_ulps},
          {"first", places},
          {"validation", "ok"}};
}

}  // namespace

ExitCode diff_command(const DiffArguments& arguments) {
  const Tensor x_tensor = read_input(arguments.x);
  const Tensor y_tensor = read_input(arguments.y);
  if (!agree_in_shape(x_tensor, y_tensor)) {
    const std::string reason = fmt::format("the shapes differ: {} is {} and {} is {}", arguments.x,
                                           detail::shape_text(x_tensor.shape), arguments.y,
                                           detail::shape_text(y_tensor.shape));
    if (arguments.json) {
      print_json({{"equal", false}, {"reason", reason}, {"validation", "ok"}});
    } else {
      print(reason);
    }
    return refused;
  }

  const auto [format, assumed] = common_format(x_tensor, y_tensor, arguments.format);
  const OperandOptions options{format, arguments.round ? Conversion::round : Conversion::exact};
  Input x(x_tensor, options);
  Input y(y_tensor, options);
  for (const Tensor* tensor : {&x_tensor, &y_tensor}) {
    if (format_of(tensor->type).value_or(format) == format) continue;
    say("note", tensor->label + " is converted, so the payloads of its NaNs are not compared");
  }
  x.operand.format_assumed = y.operand.format_assumed = assumed;
  const Matrix& y_codes = y.operand.codes;
  const Diff result =
      diff(x.operand.codes, y_codes.rows == x_tensor.rows() ? y_codes : y_codes.transposed(),
           static_cast<std::size_t>(arguments.places));

  if (arguments.json) {
    print_json(to_json(result, x, y));
  } else {
    print_field("X", x.describe());
    print_field("Y", y.describe());
    print_counts(result);
    print_places(result, x.shape, format);
  }
  return result.mismatches() == 0 ? fine : refused;
}

}  // namespace mmaemu::cli
