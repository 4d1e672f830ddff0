#include "bindings/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "files/codecs.h"
#include "numerics/matrices.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::wasm {
namespace {

using detail::JsonField;

/// The first entry for an array is its meaning when no format is given.
constexpr auto arrays = std::to_array<std::pair<std::string_view, ElementType>>({
    {"Uint8Array", ElementType::bits8},    {"Uint16Array", ElementType::bits16},
    {"Uint32Array", ElementType::bits32},  {"Float32Array", ElementType::fp32},
    {"Float64Array", ElementType::fp64},   {"Int8Array", ElementType::int8},
    {"Int16Array", ElementType::int16},    {"Int32Array", ElementType::int32},
    {"BigInt64Array", ElementType::int64}, {"BigUint64Array", ElementType::uint64},
    {"Uint8Array", ElementType::e4m3},     {"Uint8Array", ElementType::e5m2},
    {"Uint8Array", ElementType::e3m2},     {"Uint8Array", ElementType::e2m3},
    {"Uint8Array", ElementType::e2m1},     {"Uint8Array", ElementType::ue8m0},
    {"Uint16Array", ElementType::fp16},    {"Uint16Array", ElementType::bf16},
    {"Float16Array", ElementType::fp16},   {"Uint8Array", ElementType::e4m3fnuz},
    {"Uint8Array", ElementType::e5m2fnuz},
});

ElementType type_of(const JsonField& field, const std::string& array,
                    std::optional<Format> format) {
  for (const auto& [candidate, type] : arrays) {
    if (candidate != array) continue;
    if (!format || type == element_type(*format)) return type;
    if ((is_bit_pattern(type) || is_signed_integer(type)) &&
        element_bytes(type) == info(*format).bytes)
      return *format == Format::tf32 ? type : element_type(*format);
  }
  if (!format) {
    field.fail(
        fmt::format("its data is {}; give values as a Float32Array or Float64Array, and "
                    "codes as a Uint8Array or Uint16Array",
                    detail::quote(array)));
  }
  field.fail(
      fmt::format("the data of {} is a {}, not {}. For values, leave out the format, or use "
                  "encode() or quantize()",
                  name(*format), array_name(element_type(*format)), detail::quote(array)));
}

float to_scale(const JsonField& field) {
  if (!field.is_text()) return std::bit_cast<float>(encode(field.number(), Format::fp32));
  if (const auto number = parse_float(field.text())) return *number;
  field.fail("it must be a number");
}

emscripten::val view_of(std::span<const std::byte> bytes) {
  return emscripten::val(emscripten::typed_memory_view(
      bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data())));
}

}  // namespace

void check_fits(std::string_view what, double bytes) {
  if (bytes <= max_call_bytes) return;
  throw InvalidArgumentError(fmt::format(
      "{} would take {:.3g} GB, and WebAssembly's memory holds 2. Use the native library", what,
      bytes / 1e9));
}

std::string camel_case(std::string_view option) {
  std::string text;
  for (std::size_t i = 0; i < option.size(); ++i) {
    text += option[i] == '_' ? static_cast<char>(option[++i] - 'a' + 'A') : option[i];
  }
  return text;
}

std::string_view array_name(ElementType type) {
  const auto found = std::ranges::find(arrays, type, &decltype(arrays)::value_type::second);
  return found != arrays.end() ? found->first : "Uint8Array";
}

std::span<const std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<const std::byte*>(tensor.data), detail::data_bytes(tensor)};
}

Call::Call(const std::string& options, const std::string& tensors, emscripten::val host)
    : options_(JsonField::parse(options, "the call")),
      tensors_(JsonField::parse(tensors, "the call")),
      host_(std::move(host)) {}

void Call::accept(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) keys_.emplace_back(key);
}

bool Call::accepts(std::string_view key) const { return std::ranges::count(keys_, key) != 0; }

const JsonField& Call::options() {
  if (!std::exchange(checked_, true)) options_.allow({keys_.begin(), keys_.end()});
  return options_;
}

bool Call::flag(const std::string& key) {
  const auto field = options().find(key);
  return field && field->boolean();
}

std::string Call::text(const std::string& key) {
  const auto field = options().find(key);
  if (field && field->text().empty()) field->fail("it is empty");
  return field ? field->text() : "";
}

std::optional<Format> Call::format(const std::string& key) {
  const auto field = options().find(key);
  return field ? std::optional(field->parse(parse_format)) : std::nullopt;
}

std::optional<Recipe> Call::recipe() {
  const auto field = options().find("recipe");
  return field ? std::optional(field->parse(parse_recipe)) : std::nullopt;
}

std::optional<float> Call::scale(const std::string& key) {
  const auto field = options().find(key);
  return field ? std::optional(to_scale(*field)) : std::nullopt;
}

std::vector<std::string> Call::argument_names() const {
  std::vector<std::string> names;
  for (const auto& member : tensors_.members()) names.push_back(member.first);
  return names;
}

bool Call::has(const std::string& name) const { return tensors_.find(name).has_value(); }

Argument Call::argument(const std::string& name) const {
  const JsonField field = tensors_.at(name);
  Argument result;
  if (const auto recipe = field.find("recipe")) result.recipe = recipe->parse(parse_recipe);
  const auto is_set = [&](const char* key) {
    const auto flag = field.find(key);
    return flag && flag->boolean();
  };
  result.has_companions = is_set("hasCompanions");
  result.rows_along_k = result.has_companions || is_set("rowsAlongK");
  result.has_scales_by_matrix = is_set("scalesByMatrix");
  if (const auto scale = field.find("inputScale")) result.input_scale = to_scale(*scale);
  Tensor& tensor = result.tensor;
  tensor.is_unpacked = is_set("unpacked");
  if (const auto format = field.find("format")) result.format = format->parse(parse_format);
  if (const auto scale = field.find("scale")) result.scale = to_scale(*scale);
  tensor.label = name == "a" ? "A" : name == "b" ? "B" : name;
  tensor.type = type_of(field, field.at("array").text(), result.format);
  if (result.format != Format::tf32) result.format.reset();

  double elements = 1;
  for (const JsonField& size : field.at("shape").items(64)) {
    elements *= static_cast<double>(tensor.shape.emplace_back(size.integer(0, max_dimension)));
  }
  const double length = field.at("length").number();
  if (elements != length) {
    field.fail(fmt::format("the shape {} has {} elements, but the data has {}",
                           detail::shape_text(tensor.shape), elements, length));
  }
  check_fits(name, elements * element_bytes(tensor.type));
  detail::data_bytes(tensor);
  return result;
}

Tensor Call::load(Tensor tensor) const {
  const std::size_t size = detail::data_bytes(tensor);
  const auto buffer = detail::allocate(size);
  const std::string name = has(tensor.label) ? tensor.label : detail::lowercase(tensor.label);
  if (!host_.call<bool>("read", name, view_of({buffer.get(), size}))) {
    throw InvalidArgumentError(
        fmt::format("the data of {} cannot be read", detail::quote(tensor.label)));
  }
  tensor.data = buffer.get();
  tensor.owner = buffer;
  return tensor;
}

Tensor Call::tensor(const std::string& name) const {
  const Argument given = argument(name);
  if (given.has_companions) {
    throw InvalidArgumentError(fmt::format(
        "{} has scales or is compressed, which this call would lose; dequantize() gives its values",
        detail::quote(name)));
  }
  if (given.scale.value_or(1) == 1) return load(given.tensor);
  throw InvalidArgumentError(
      fmt::format("{} has a scale, which this call would lose; for its codes alone, give "
                  "{{ ...tensor, scale: 1 }}",
                  detail::quote(name)));
}

std::optional<Tensor> Call::optional_tensor(const std::string& name) const {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

detail::StoredOperand Call::stored(const std::string& name) const {
  const Argument given = argument(name);
  const auto companion = [&](const char* key) {
    return given.has_companions ? optional_tensor(name + key) : std::nullopt;
  };
  return {.elements = given.tensor,
          .format = given.format,
          .scale = given.scale ? std::optional(detail::tensor_of(*given.scale)) : std::nullopt,
          .line_scales = companion(".scales"),
          .block_scales = companion(".blockScales"),
          .positions = companion(".positions"),
          .tables = companion(".tables"),
          .rows_along_k = given.rows_along_k,
          .recipe = given.recipe != Recipe::tensorwise ? given.recipe : std::nullopt,
          .input_scale = given.input_scale,
          .input_scales = companion(".inputScales"),
          .has_scales_by_matrix = given.has_scales_by_matrix};
}

Json Call::give(std::span<const std::byte> bytes, std::string_view array) {
  if (!host_.call<bool>("write", std::string(array), view_of(bytes))) throw std::bad_alloc();
  return {{"$array", given_++}};
}

Json Call::give(const Matrix& matrix) { return give(matrix, {matrix.rows, matrix.columns}); }

Json Call::give_bytes(const Matrix& matrix) {
  Json json = give(matrix);
  json.erase("format");
  return json;
}

Json Call::give(const Matrix& given, const std::vector<std::int64_t>& shape) {
  const bool is_row_major = given.column_stride == 1 && given.row_stride == given.columns;
  const Matrix matrix = is_row_major
                            ? given
                            : detail::build_matrix(given.format, given.rows, given.columns,
                                                   [&](std::int64_t row, std::int64_t column) {
                                                     return given.code(row, column);
                                                   });
  const std::span bytes(
      static_cast<const std::byte*>(matrix.data),
      detail::checked_bytes(matrix.rows, matrix.columns, info(matrix.format).bytes));
  return {{"data", give(bytes, array_name(element_type(matrix.format)))},
          {"shape", shape},
          {"format", name(matrix.format)}};
}

Json Call::describe(const Error& error) const {
  Json remedies = Json::array();
  for (const auto& [option, value, effect] : error.remedies()) {
    const bool is_negated = option.starts_with("no_");
    const std::string key = camel_case(option.substr(is_negated ? 3 : 0));
    if (!accepts(key)) continue;
    Json remedy{{"option", key}, {"effect", effect}};
    if (!value.empty()) {
      remedy["value"] = value;
    } else if (const auto* row = detail::find_option(option);
               row == nullptr || row->type == detail::OptionType::flag) {
      remedy["value"] = !is_negated;
    }
    remedies.push_back(std::move(remedy));
  }
  return {{"name", error.name()},
          {"subject", error.subject()},
          {"detail", error.detail()},
          {"remedies", std::move(remedies)}};
}

}  // namespace mmaemu::wasm
