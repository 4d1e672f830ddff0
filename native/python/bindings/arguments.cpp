#include "bindings/arguments.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>

#include "files/codecs.h"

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
constexpr Fields<float GemmOptions::*, 3> scale_fields{
    {{"scale_a", &GemmOptions::scale_a},
     {"scale_b", &GemmOptions::scale_b},
     {"scale_result", &GemmOptions::scale_result}}};
constexpr Fields<std::optional<Matrix> Extras::*, 6> extra_fields{
    {{"bias", &Extras::bias},
     {"row_scales", &Extras::row_scales},
     {"column_scales", &Extras::column_scales},
     {"block_scales_a", &Extras::block_scales_a},
     {"block_scales_b", &Extras::block_scales_b},
     {"c", &Extras::c}}};

/// Null if there is none of that name.
template <class Field, std::size_t Size>
Field field_named(const Fields<Field, Size>& fields, std::string_view key) {
  const auto found = std::ranges::find(fields, key, &std::pair<std::string_view, Field>::first);
  return found != fields.end() ? found->second : nullptr;
}

void set_option(GemmOptions& options, const std::string& key, nb::handle value) {
  const auto text = [&] { return nb::cast<std::string>(value); };
  if (const auto field = field_named(text_fields, key)) {
    options.*field = text();
  } else if (const auto flag = field_named(flag_fields, key)) {
    options.*flag = nb::cast<bool>(value);
  } else if (const auto scale = field_named(scale_fields, key)) {
    // Its bits, since a process that flushes subnormals would lose one on the way to a double.
    options.*scale = std::bit_cast<float>(nb::cast<std::uint32_t>(value));
  } else if (const auto extra = field_named(extra_fields, key)) {
    options.extras.*extra = to_matrix(nb::cast<View>(value));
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
  } else if (key != "prune") {
    throw nb::key_error(key.c_str());
  }
}

}  // namespace

void* pointer_to(std::uintptr_t address) { return std::bit_cast<void*>(address); }

Matrix to_matrix(const View& view) {
  const auto& [address, format, rows, columns, row_stride, column_stride] = view;
  return {pointer_to(address), parse_format(format), rows, columns, row_stride, column_stride};
}

Tensor to_tensor(const View& view, const std::string& label) {
  const auto& [address, format, rows, columns, row_stride, column_stride] = view;
  Tensor tensor{format == "fp64" ? ElementType::fp64 : element_type(parse_format(format)),
                {rows, columns},
                false,
                pointer_to(address),
                nullptr,
                label};
  if (detail::data_bytes(tensor) != 0 && address == 0)
    throw InvalidArgumentError(label + " has no data");
  return tensor;
}

GemmOptions to_options(const nb::dict& given) {
  GemmOptions options{.forgiving = false};
  for (const auto [key, value] : given) set_option(options, nb::cast<std::string>(key), value);
  if (prunes(given)) options.sparse_a = true;
  return with_environment(std::move(options));
}

bool prunes(const nb::dict& given) {
  return given.contains("prune") && nb::cast<bool>(given["prune"]);
}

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
  const RunOptions options = run_options({backend, threads, [&](double) {
                                            if (Clock::now() < due) return true;
                                            const nb::gil_scoped_acquire with_gil;
                                            if (PyErr_CheckSignals() != 0) throw nb::python_error();
                                            due = Clock::now() + interval;
                                            return true;
                                          }});
  const nb::gil_scoped_release without_gil;
  work(options);
}

}  // namespace mmaemu::python
