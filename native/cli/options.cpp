#include "cli/options.h"

#include <fmt/format.h>

#include "cli/inputs.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu::cli {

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

std::vector<std::int64_t> parse_random(const std::string& text, std::string_view form) {
  const auto parts = detail::split(text, text.find('x') != std::string::npos ? 'x' : ',');
  std::vector<std::int64_t> sizes;
  for (const std::string_view part : parts) {
    if (const auto size = detail::parse_integer(part)) sizes.push_back(*size);
  }
  if (sizes.size() == parts.size() && sizes.size() == detail::split(form, ',').size()) return sizes;
  throw InvalidArgumentError(
      fmt::format("--random takes {}, each below 2^31, not {}", form, detail::quote(text)));
}

detail::Request read_options(const CallArguments& arguments) {
  using enum detail::OptionType;
  detail::Request request;
  for (const detail::Option& option : detail::call_options()) {
    const auto given = arguments.options.find(option.name);
    if (given == arguments.options.end()) continue;
    detail::OptionValue value = given->second;
    const auto read_file = [&] { return read_input(value.text, arguments.text); };
    if (option.type == bytes) value.number = parse_workspace(value.text);
    if (option.type == tensor) value.tensor = read_file();
    if (option.type == scale) {
      const auto number = parse_float(value.text);
      value.tensor =
          number ? detail::tensor_of(*number)
                 : detail::naming(flag_of(option.name) + " takes a number or a file", read_file);
    }
    option.set(request, value);
  }
  return request;
}

void read_operands(detail::Request& request, const CallArguments& arguments) {
  for (const detail::Side side : {detail::Side::a, detail::Side::b}) {
    const bool is_a = side == detail::Side::a;
    const detail::StoredOperand& stated = request.operand(side);
    const detail::StoredOptions options{
        stated.format, request.options.recipe, is_a ? "a_format" : "b_format",
        is_a ? "scale_a" : "scale_b", request.scales.at(is_a ? 0 : 1) || stated.block_scales};
    request.take_operand(side, read_stored((is_a ? arguments.a : arguments.b).value_or(""), options,
                                           arguments.text));
  }
}

}  // namespace mmaemu::cli
