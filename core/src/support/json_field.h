// Checked reading of a user's JSON. An error names the field, as in "profiles[0].workspace".
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/error.h"

namespace mmaemu::detail {

/// Every function throws InvalidArgumentError if the value is not of the kind that it reads.
class JsonField {
 public:
  /// `label` starts every message.
  static JsonField parse(std::string_view text, const std::string& label);

  [[noreturn]] void fail(std::string_view cause) const;

  /// Refuses other keys, since a misspelt one would otherwise select a default.
  void allow(const std::vector<std::string_view>& keys) const;
  /// Nothing if the key is missing or null.
  [[nodiscard]] std::optional<JsonField> find(const std::string& key) const;
  [[nodiscard]] JsonField at(const std::string& key) const;
  [[nodiscard]] std::vector<std::pair<std::string, JsonField>> members() const;
  [[nodiscard]] std::vector<JsonField> items(std::size_t most = SIZE_MAX) const;

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_object() const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] std::int64_t integer(std::int64_t least, std::int64_t most) const;
  [[nodiscard]] const std::string& text() const;

  /// parser(text()), with this field's name put before any error.
  template <class Parser>
  [[nodiscard]] auto parse(Parser parser) const {
    const std::string& given = text();
    try {
      return parser(given);
    } catch (const InvalidArgumentError& error) {
      fail(error.cause());
    }
  }

 private:
  JsonField(std::shared_ptr<const nlohmann::json> value, std::string path, bool is_root)
      : value_(std::move(value)), path_(std::move(path)), is_root_(is_root) {}
  [[nodiscard]] JsonField member(const std::string& key, const nlohmann::json& value) const;
  [[nodiscard]] const nlohmann::json& object() const;

  std::shared_ptr<const nlohmann::json> value_;  ///< shares the whole document
  std::string path_;
  bool is_root_;
};

}  // namespace mmaemu::detail
