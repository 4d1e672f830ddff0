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

// The other types have the names of the formats, or those that name() gives.
constexpr std::array<std::pair<std::string_view, ElementType>, 4> raw_types{
    {{"bytes", ElementType::bits8},
     {"uint16", ElementType::bits16},
     {"uint32", ElementType::bits32},
     {"tf32", ElementType::fp32}}};

ElementType to_type(const std::string& type, const std::string& label) {
  for (const auto& [own_name, raw] : raw_types) {
    if (type == own_name) return raw;
  }
  for (int each = 0; each <= static_cast<int>(ElementType::e5m2fnuz); ++each) {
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

/// `label` is "scale_a" or "scale_b", a full stop, and the field of a BlockScales.
void set_block_scales(detail::Request& request, const std::string& label, Tensor scale,
                      const nb::dict& options) {
  const std::string own = label.substr(0, label.find('.'));
  detail::StoredOperand& operand = own == "scale_a" ? request.a : request.b;
  if (label.ends_with(".scale")) {
    operand.scale = std::move(scale);
    return;
  }
  operand.block_scales = std::move(scale);
  operand.is_swizzled = is_set(options, own + ".swizzled");
  if (const std::string key = own + ".recipe"; options.contains(key.c_str()))
    operand.recipe = parse_recipe(nb::cast<std::string>(options[key.c_str()]));
}

detail::StoredOperand to_stored(nb::handle given, const std::string& label) {
  const auto view = nb::cast<View>(given);
  detail::StoredOperand operand{to_tensor(view, label)};
  if (std::get<1>(view) == "tf32") operand.format = Format::tf32;
  return operand;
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
  tensor.strides = {0, shape.empty() ? 0 : strides.back()};
  // Leading axes fold into the rows. One of size 1 may have any stride.
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    if (shape[axis] != 1 || shape.size() == 2) (*tensor.strides)[0] = strides[axis];
  }
  return tensor;
}

Matrix to_matrix(const View& view) {
  return detail::view_of(to_tensor(view, ""), parse_format(std::get<1>(view)));
}

detail::Request to_request(const nb::dict& arrays, const nb::dict& options) {
  detail::Request request{.options = {.forgiving = false}};
  request.device = options.contains("device") ? nb::cast<int>(options["device"]) : current_gpu();
  for (const auto [key, given] : options) {
    const detail::Option* option = detail::find_option(nb::cast<std::string>(key));
    if (option == nullptr) continue;
    option->set(request, option->type == detail::OptionType::text
                             ? detail::OptionValue{.text = nb::cast<std::string>(given)}
                             : detail::OptionValue{nb::cast<std::int64_t>(nb::int_(given))});
  }
  for (const auto [key, given] : arrays) {
    const auto label = nb::cast<std::string>(key);
    if (label == "input" || label == "a") {
      request.take_operand(detail::Side::a, to_stored(given, label));
    } else if (label == "mat2" || label == "b") {
      request.take_operand(detail::Side::b, to_stored(given, label));
    } else if (const detail::Option* option = detail::find_option(label)) {
      option->set(request, {.tensor = tensor_or_number(given, label)});
    }
  }
  // These belong to an operand, and so come after it.
  for (const auto [key, given] : arrays) {
    if (const auto label = nb::cast<std::string>(key); label.find('.') != std::string::npos)
      set_block_scales(request, label, tensor_or_number(given, label), options);
  }
  for (auto& scale : request.scales) {
    if (scale) scale->is_never_swizzled = options.contains("is_numpy");
  }
  request.b.came_with_scales = options.contains("is_layer");
  request.are_codes_checked = true;
  return request;
}

detail::Request in_environment(detail::Request request) {
  request.options = with_environment(std::move(request.options), request.device);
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
  for (const Warning& each : warnings)
    list.append(nb::make_tuple(std::string(name(each.kind)), each.message, each.every_use));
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

void run_interruptibly(Execution execution, const std::function<void(const RunOptions&)>& work) {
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
  execution.progress = [&](double) {
    check_signals();
    return true;
  };
  const RunOptions options = run_options(execution);
  const detail::InterruptionScope scope(check_signals);
  const nb::gil_scoped_release without_gil;
  work(options);
}

}  // namespace mmaemu::python
