#include "bindings/options.h"

#include <fmt/format.h>

#include "bindings/operations.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu::wasm {
namespace {

using detail::Taker;

std::string split_text(const detail::JsonField& field) {
  if (field.is_text()) return field.text();
  if (!field.is_object()) return std::to_string(field.integer(1, max_splits));
  field.allow({"S", "scheme"});
  const auto scheme = field.find("scheme");
  return fmt::format("{},{}", field.at("S").integer(1, max_splits),
                     scheme ? scheme->text() : "none");
}

std::string window_text(const detail::JsonField& field) {
  return detail::join(field.items(2), [](const detail::JsonField& side) {
    return std::to_string(side.integer(-1, max_dimension));
  });
}

detail::OptionValue value_of(Call& call, const std::string& key, detail::OptionType type) {
  using enum detail::OptionType;
  detail::OptionValue value;
  if (call.has(key)) {
    value.tensor = call.tensor(key);
    return value;
  }
  const detail::JsonField field = call.options().at(key);
  if (type == tensor) field.fail("it must be a tensor");
  if (type == text) {
    value.text = key == "splitk"   ? split_text(field)
                 : key == "window" ? window_text(field)
                 : key == "preset" ? preset_text(call)
                                   : call.text(key);
  } else if (type == scale) {
    value.tensor = detail::tensor_of(call.scale(key).value_or(1));
  } else {
    value.number = type == flag ? field.boolean()
                                : field.integer(0, type == bytes ? max_workspace : max_dimension);
  }
  return value;
}

}  // namespace

void accept_options(Call& call, unsigned calls) {
  for (const detail::Option& option : detail::call_options()) {
    if (option.is_for(Taker::javascript, calls)) call.accept({camel_case(option.name)});
  }
}

detail::Request read_options(Call& call, unsigned calls) {
  detail::Request request{.options = {.forgiving = false, .catalog = catalog()},
                          .backend = RunOptions().backend};
  for (const detail::Option& option : detail::call_options()) {
    if (!option.is_for(Taker::javascript, calls)) continue;
    const std::string key = camel_case(option.name);
    if (!call.has(key) && !call.options().find(key)) continue;
    const detail::OptionValue value = value_of(call, key, option.type);
    detail::naming(key, [&] { option.set(request, value); });
  }
  return request;
}

std::string preset_text(Call& call, const std::string& option) {
  const auto field = call.options().find(option);
  if (!field || field->is_text()) return call.text(option);
  field->allow({"block", "term", "result", "floor", "fp16Floor", "late", "chunk"});
  std::string text = "late=";
  const auto late = field->find("late");
  text += late && late->boolean() ? '1' : '0';
  for (const char* key : {"block", "term", "result", "floor", "fp16_floor", "chunk"}) {
    if (const auto value = field->find(camel_case(key))) {
      text += fmt::format(",{}={}", key, value->integer(-max_dimension, max_dimension));
    }
  }
  return text;
}

}  // namespace mmaemu::wasm
