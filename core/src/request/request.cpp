#include "request/request.h"

#include <fmt/format.h>

#include <charconv>

#include "operand/choose_operand.h"
#include "plan/extras.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

void check_dot_shapes(const Tensor& a, const Tensor& b, const std::optional<Tensor>& c) {
  if (a.rows() != b.rows() || a.columns() != b.columns()) {
    throw InvalidArgumentError(fmt::format("{} is {} and {} is {}; both must be [rows, K]", a.label,
                                           shape_text(a.shape), b.label, shape_text(b.shape)));
  }
  if (c && (c->rows() * c->columns() != a.rows() || (c->rows() != 1 && c->columns() != 1))) {
    throw InvalidArgumentError(fmt::format("{} is {}; it must hold one value for each of {}",
                                           c->label, shape_text(c->shape),
                                           counted(a.rows(), "row")));
  }
}

Tensor unpacked_layout(Tensor tensor, std::optional<Format> format) {
  if (is_packed_fp4(tensor, format) && !tensor.shape.empty()) tensor.shape.back() *= 2;
  return tensor;
}

/// The first row to trace, and how many.
std::pair<std::int64_t, std::int64_t> traced_rows(const Request& request, const Matrix& a) {
  if (request.traced_row) return {*request.traced_row, 1};
  if (!request.trace) return {0, 0};
  if (a.rows > 1 && a.rows * std::max<std::int64_t>(a.columns, 1) > max_trace_length) {
    throw InvalidArgumentError(
        fmt::format("[{}, {}] is too much to trace; the limit is {} products", a.rows, a.columns,
                    max_trace_length),
        {{"row", "0", "to trace one row"}});
  }
  return {0, a.rows};
}

struct CommonFormat {
  Format format;
  bool assumed;
};

/// The stated format, else the one that either file has, else the default for raw bits or values.
CommonFormat common_format(const Tensor& x, const Tensor& y, std::optional<Format> stated) {
  if (stated) return {*stated, false};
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

}  // namespace

Input::Input(const Tensor& tensor, const OperandOptions& options)
    : label(tensor.label),
      shape(tensor.shape),
      raw(choose_operand(tensor, options).is_raw),
      operand(to_operand(tensor, options)) {}

void Request::take_operand(Side side, StoredOperand given) {
  StoredOperand& stated = operand(side);
  given.came_with_scales = given.has_scales();
  if (stated.format) given.format = stated.format;
  if (stated.positions) given.positions = stated.positions;
  if (stated.tables) given.tables = stated.tables;
  if (stated.block_scales) given.replace_block_scales(*stated.block_scales);
  stated = std::move(given);
}

Problem Request::problem_of(const Shape& sizes) const {
  const Format usual = habits_of(options).elements_of(options.recipe.value_or(Recipe::tensorwise));
  return {sizes.m, sizes.n, sizes.k, a.format.value_or(usual), b.format.value_or(usual)};
}

std::uint64_t parse_seed(const std::string& text, SpellOption spell) {
  std::uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error == std::errc{} && end == text.data() + text.size()) return seed;
  throw InvalidArgumentError(
      fmt::format("{} takes an integer from 0 to 2^64 - 1, not {}", spell("seed"), quote(text)));
}

DotRecord run_dot(const Request& request) {
  const auto& [a, b, c] = std::tie(request.a, request.b, request.c);
  const Conversion conversion = request.conversion;
  const GemmOptions& target = request.options;
  DotOptions options{target.preset, target.accumulator, target.profile, target.gpu, target.catalog};
  options.recipe = target.recipe;
  const Habits habits = habits_of(target);
  const auto options_for = [&](const StoredOperand& operand, const char* format_option) {
    if (operand.positions || operand.tables)
      refuse_tensor(operand.elements, "it is compressed, which only a GEMM takes");
    return OperandOptions{
        .format = implied_format(operand, options.recipe, true),
        .conversion = conversion,
        .format_option = format_option,
        .recipe = options.recipe.value_or(Recipe::tensorwise),
        .tf32_rounding = request.tf32_rounding.value_or(Tf32Rounding::cut),
        .usual_format = habits.elements_of(options.recipe.value_or(Recipe::tensorwise))};
  };
  const OperandOptions for_a = options_for(a, "a_format");
  const OperandOptions for_b = options_for(b, "b_format");
  check_dot_shapes(unpacked_layout(a.elements, for_a.format),
                   unpacked_layout(b.elements, for_b.format), c);
  DotRecord record{{a.elements, for_a}, {b.elements, for_b}};
  const Matrix& a_codes = record.a.operand.codes;
  const Matrix& b_codes = record.b.operand.codes;
  const std::int64_t k = a_codes.columns;
  if (a.block_scales || b.block_scales) {
    const auto own =
        recipe_of_pair(own_recipe(a, a_codes.format, k), own_recipe(b, b_codes.format, k));
    const Recipe selected =
        recipe_for_formats(own.value_or(Recipe::tensorwise), a_codes.format, b_codes.format);
    const Recipe recipe =
        options.recipe.emplace(recipe_given(options.recipe.value_or(selected), selected));
    if (a.block_scales) options.block_scales_a = block_scales_of(*a.block_scales, recipe, k);
    if (b.block_scales) options.block_scales_b = block_scales_of(*b.block_scales, recipe, k);
  }
  std::optional<Matrix> c_codes;
  if (c) {
    record.c = Input(*c, {.format = target.accumulator,
                          .conversion = conversion,
                          .format_option = "accumulator",
                          .signed_are_values = c->type == ElementType::int32});
    c_codes = record.c->operand.codes;
  }
  const auto [first, count] = traced_rows(request, a_codes);
  for (std::int64_t row = first; row - first < count; ++row) {
    record.traces.emplace_back(row, trace_dot(a_codes, b_codes, c_codes, row, options));
  }
  record.result = dot(a_codes, b_codes, c_codes, options);
  return record;
}

std::optional<std::string> shape_mismatch(const Tensor& x, const Tensor& y) {
  if (agree_in_shape(x, y)) return std::nullopt;
  return fmt::format("the shapes differ: {} is {} and {} is {}", x.label, shape_text(x.shape),
                     y.label, shape_text(y.shape));
}

DiffRecord run_diff(const Tensor& x, const Tensor& y, std::optional<Format> format, bool round,
                    std::size_t places) {
  const CommonFormat common = common_format(x, y, format);
  const OperandOptions options{.format = common.format,
                               .conversion = round ? Conversion::round : Conversion::exact,
                               .signed_are_values = !format};
  DiffRecord record{{x, options}, {y, options}};
  for (const Tensor* tensor : {&x, &y}) {
    if (format_of(tensor->type).value_or(common.format) == common.format) continue;
    record.notes.push_back(tensor->label +
                           " is converted, so the payloads of its NaNs are not compared");
  }
  record.x.operand.format_assumed = record.y.operand.format_assumed = common.assumed;
  const Matrix& y_codes = record.y.operand.codes;
  record.result = diff(record.x.operand.codes,
                       y_codes.rows == x.rows() ? y_codes : y_codes.transposed(), places);
  return record;
}

}  // namespace mmaemu::detail
