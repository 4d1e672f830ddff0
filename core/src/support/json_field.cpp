#include "support/json_field.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "support/strings.h"

namespace mmaemu::detail {

using nlohmann::json;

namespace {

constexpr std::size_t longest_text = 4096;

/// Refuses a repeated key, of which the last would otherwise win. The parser's time with a callback
/// grows as objects times values, so both are limited.
class ParseGuard {
 public:
  explicit ParseGuard(std::string label) : label_(std::move(label)) {}

  bool operator()(int /*depth*/, json::parse_event_t event, const json& parsed) {
    using enum json::parse_event_t;
    if (event == object_start) open_.emplace_back();
    if (event == object_end) open_.pop_back();
    if (event == key && !open_.back().insert(parsed.get<std::string>()).second) {
      throw InvalidArgumentError(
          fmt::format("{} gives the key {} twice", label_, quote(parsed.get<std::string>())));
    }
    objects_ += event == object_start ? 1 : 0;
    values_ += event == value || event == array_start ? 1 : 0;
    if (objects_ > 10'000 || values_ > 100'000) {
      throw InvalidArgumentError(label_ + " has over 10,000 objects or 100,000 values");
    }
    return true;
  }

 private:
  std::string label_;
  std::vector<std::set<std::string>> open_;
  int objects_ = 0;
  int values_ = 0;
};

}  // namespace

JsonField JsonField::parse(std::string_view text, const std::string& label) {
  try {
    return {std::make_shared<const json>(json::parse(text, ParseGuard(label))), label, true};
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    throw InvalidArgumentError(fmt::format("{} is not valid JSON: {}", label,
                                           printable(message.substr(message.find(' ') + 1, 300))));
  }
}

void JsonField::fail(std::string_view cause) const {
  throw InvalidArgumentError(fmt::format("{}: {}", path_, cause));
}

JsonField JsonField::member(const std::string& key, const json& value) const {
  const char* lead = is_root_ ? "'s " : ".";
  return {{value_, &value}, path_ + lead + printable(key.substr(0, 100)), false};
}

const json& JsonField::object() const {
  if (!value_->is_object()) fail("it must be an object");
  return *value_;
}

void JsonField::allow(const std::vector<std::string_view>& keys) const {
  for (const auto& item : object().items()) {
    if (std::ranges::count(keys, item.key()) != 0) continue;
    fail(fmt::format("unknown key {}; the keys are {}", quote(item.key()),
                     join(keys, [](std::string_view key) { return key; })));
  }
}

std::optional<JsonField> JsonField::find(const std::string& key) const {
  const auto found = object().find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return member(key, *found);
}

JsonField JsonField::at(const std::string& key) const {
  if (auto found = find(key)) return std::move(*found);
  fail(fmt::format("the key '{}' is missing", key));
}

std::vector<std::pair<std::string, JsonField>> JsonField::members() const {
  std::vector<std::pair<std::string, JsonField>> all;
  for (const auto& item : object().items()) {
    all.emplace_back(item.key(), member(item.key(), item.value()));
  }
  return all;
}

std::vector<JsonField> JsonField::items(std::size_t most) const {
  if (!value_->is_array()) fail("it must be a list");
  if (value_->size() > most) fail(fmt::format("it has over {} items", most));
  std::vector<JsonField> all;
  all.reserve(value_->size());
  for (const json& item : *value_) {
    all.push_back({{value_, &item}, fmt::format("{}[{}]", path_, all.size()), false});
  }
  return all;
}

bool JsonField::is_null() const { return value_->is_null(); }
bool JsonField::is_text() const { return value_->is_string(); }
bool JsonField::is_object() const { return value_->is_object(); }

double JsonField::number() const {
  if (!value_->is_number()) fail("it must be a number");
  return value_->get<double>();
}

bool JsonField::boolean() const {
  if (!value_->is_boolean()) fail("it must be true or false");
  return value_->get<bool>();
}

std::int64_t JsonField::integer(std::int64_t least, std::int64_t most) const {
  const double value = value_->is_number() ? value_->get<double>() : 0.5;
  const double exact_up_to = value_->is_number_float() ? 0x1p53 : 0x1p62;
  if (value == std::floor(value) && std::abs(value) <= exact_up_to) {
    const auto whole = value_->get<std::int64_t>();
    if (whole >= least && whole <= most) return whole;
  }
  fail(fmt::format("it must be an integer from {} to {}", least, most));
}

const std::string& JsonField::text() const {
  if (!value_->is_string()) fail("it must be a string");
  const auto& text = value_->get_ref<const std::string&>();
  if (text.size() > longest_text) fail(fmt::format("it has over {} bytes", longest_text));
  return text;
}

}  // namespace mmaemu::detail
