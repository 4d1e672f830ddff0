#include "bindings/arguments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>

#include "files/codecs.h"
#include "files/tensors.h"
#include "support/memory.h"

namespace mmaemu::python {
namespace {

template <class Field, std::size_t Size>
using Fields = std::array<std::pair<std::string_view, Field>, Size>;

constexpr Fields<std::string GemmOptions::*, 3> text_fields{{{"preset", &GemmOptions::preset},
                                                             {"profile", &GemmOptions::profile},
                                                             {"gpu", &GemmOptions::gpu}}};
constexpr Fields<bool GemmOptions::*, 6> flag_fields{
    {{"fast", &GemmOptions::fast},
     {"accumulate", &GemmOptions::accumulate},
     {"sparse_a", &GemmOptions::sparse_a},
     {"lookup_b", &GemmOptions::lookup_b},
     {"padded_operands", &GemmOptions::padded_operands},
     {"column_major_output", &GemmOptions::column_major_output}}};
// The other types have the names of the formats, or those that name() gives.
constexpr Fields<ElementType, 4> raw_types{{{"bytes", ElementType::bits8},
                                            {"uint16", ElementType::bits16},
                                            {"uint32", ElementType::bits32},
                                            {"tf32", ElementType::fp32}}};

ElementType to_type(const std::string& type, const std::string& label) {
  for (const auto& [own_name, raw] : raw_types) {
    if (type == own_name) return raw;
  }
  for (int each = 0; each <= static_cast<int>(ElementType::int16); ++each) {
    if (type == name(static_cast<ElementType>(each))) return static_cast<ElementType>(each);
  }
  throw InvalidArgumentError(label + " is " + type + ", which is not supported");
}

/// A view, or a number.
Tensor tensor_or_number(nb::handle given, const std::string& label) {
  if (!nb::isinstance<nb::float_>(given)) return to_tensor(nb::cast<View>(given), label);
  return detail::tensor_of(std::bit_cast<float>(encode(nb::cast<double>(given), Format::fp32)));
}

bool is_set(const nb::dict& options, const std::string& key) {
  return options.contains(key.c_str()) && nb::cast<bool>(options[key.c_str()]);
}

/// `label` is "scale_a" or "scale_b", or one of those and the field of a BlockScales.
void set_scale(detail::ProductRequest& request, const std::string& label, Tensor scale,
               const nb::dict& options) {
  const std::string own = label.substr(0, label.find('.'));
  detail::StoredOperand& operand = own == "scale_a" ? request.a : request.b;
  if (label == own) {
    request.scales.at(own == "scale_a" ? 0 : 1) = {std::move(scale), options.contains("is_numpy")};
  } else if (label.ends_with(".scale")) {
    operand.scale = std::move(scale);
  } else {
    operand.block_scales = std::move(scale);
    operand.is_swizzled = is_set(options, own + ".swizzled");
    if (const std::string key = own + ".recipe"; options.contains(key.c_str()))
      operand.recipe = parse_recipe(nb::cast<std::string>(options[key.c_str()]));
  }
}

/// Null if there is none of that name.
template <class Field, std::size_t Size>
Field field_named(const Fields<Field, Size>& fields, std::string_view key) {
  const auto found = std::ranges::find(fields, key, &std::pair<std::string_view, Field>::first);
  return found != fields.end() ? found->second : nullptr;
}

/// Other keys are for to_request().
void set_option(GemmOptions& options, const std::string& key, nb::handle value) {
  const auto text = [&] { return nb::cast<std::string>(value); };
  if (const auto field = field_named(text_fields, key)) {
    options.*field = text();
  } else if (const auto flag = field_named(flag_fields, key)) {
    options.*flag = nb::cast<bool>(value);
  } else if (key == "splitk") {
    options.splitk = parse_splitk(text());
  } else if (key == "out_dtype") {
    options.out_dtype = parse_format(text());
  } else if (key == "recipe") {
    options.recipe = parse_recipe(text());
  } else if (key == "scale_order") {
    options.scale_order = parse_scale_order(text());
  } else if (key == "bias_order") {
    options.bias_order = parse_bias_order(text());
  } else if (key == "restart") {
    options.restart = nb::cast<int>(value);
  } else if (key == "strict") {
    options.strict = nb::cast<bool>(value);
  }
}

}  // namespace

void* pointer_to(std::uintptr_t address) { return std::bit_cast<void*>(address); }

Tensor to_tensor(const View& view, const std::string& label) {
  const auto& [address, type, shape, strides] = view;
  Tensor tensor{.type = to_type(type, label),
                .shape = shape,
                .data = pointer_to(address),
                .label = label,
                .is_unpacked = true};
  tensor.strides = {shape.size() == 2 ? strides.front() : 0, shape.empty() ? 0 : strides.back()};
  return tensor;
}

Matrix to_matrix(const View& view) {
  return detail::view_of(to_tensor(view, ""), parse_format(std::get<1>(view)));
}

GemmOptions to_options(const nb::dict& given) {
  GemmOptions options{.forgiving = false};
  for (const auto [key, value] : given) set_option(options, nb::cast<std::string>(key), value);
  return with_environment(std::move(options));
}

std::optional<Tf32Rounding> to_tf32_rounding(const nb::dict& options) {
  if (!options.contains("tf32_rounding")) return std::nullopt;
  return parse_tf32_rounding(nb::cast<std::string>(options["tf32_rounding"]));
}

detail::StoredOperand to_stored(const nb::dict& arrays, const std::string& label) {
  const auto view = nb::cast<View>(arrays[label.c_str()]);
  detail::StoredOperand operand{to_tensor(view, label)};
  if (std::get<1>(view) == "tf32") operand.format = Format::tf32;
  return operand;
}

detail::ProductRequest to_request(const nb::dict& arrays, const nb::dict& options) {
  detail::ProductRequest request{.a = to_stored(arrays, "input"),
                                 .b = to_stored(arrays, "mat2"),
                                 .prune = is_set(options, "prune"),
                                 .options = to_options(options),
                                 .tf32_rounding = to_tf32_rounding(options),
                                 .are_codes_checked = true};
  for (const auto [key, given] : arrays) {
    const auto label = nb::cast<std::string>(key);
    if (label == "input" || label == "mat2") continue;
    Tensor tensor = tensor_or_number(given, label);
    if (label == "bias") {
      request.bias = std::move(tensor);
    } else if (label == "c") {
      request.c = std::move(tensor);
    } else if (label == "scale_result") {
      request.scale_result = std::move(tensor);
    } else {
      set_scale(request, label, std::move(tensor), options);
    }
  }
  return request;
}

std::string as_keyword(std::string_view option) { return std::string(option); }

nb::object to_array(const Matrix& matrix, const nb::callable& allocate) {
  const auto [array, address] = nb::cast<std::pair<nb::object, std::uintptr_t>>(
      allocate(std::string(name(matrix.format)), matrix.rows, matrix.columns));
  auto* next = static_cast<std::byte*>(pointer_to(address));
  detail::write_codes(
      matrix, [&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
  return array;
}

nb::object to_python(const detail::Json& json) {
  return nb::module_::import_("json").attr("loads")(
      json.dump(-1, ' ', false, detail::Json::error_handler_t::replace));
}

nb::list to_python(const std::vector<Warning>& warnings) {
  nb::list list;
  for (const auto& [kind, message, every_use] : warnings)
    list.append(nb::make_tuple(std::string(name(kind)), message, every_use));
  return list;
}

nb::object to_python(const Error& error, std::string_view name) {
  if (dynamic_cast<const UnknownNameError*>(&error) != nullptr) name = "UnknownNameError";
  detail::Json remedies = detail::Json::array();
  for (const auto& [option, value, effect] : error.remedies())
    remedies.push_back({option, value, effect});
  return nb::module_::import_("libmmaemu.errors")
      .attr("_from_native")(*to_python(
          detail::Json::array({name.empty() ? error.name() : name, error.cause(), remedies})));
}

void run_interruptibly(const std::string& backend, std::optional<int> threads,
                       const std::function<void(const RunOptions&)>& work) {
  using Clock = std::chrono::steady_clock;
  // Taking the GIL can mean waiting for another thread, so it is done seldom.
  constexpr std::chrono::milliseconds interval(50);
  Clock::time_point due = Clock::now() + interval;
  const std::function<void()> check_signals = [&] {
    if (Clock::now() < due) return;
    const nb::gil_scoped_acquire with_gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    due = Clock::now() + interval;
  };
  const RunOptions options = run_options({backend, threads, [&](double) {
                                            check_signals();
                                            return true;
                                          }});
  const detail::InterruptionScope scope(check_signals);
  const nb::gil_scoped_release without_gil;
  work(options);
}

}  // namespace mmaemu::python
