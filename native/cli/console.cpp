#include "cli/console.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu::cli {

std::string flag_of(std::string_view option) {
  std::string flag = fmt::format("--{}", option);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

void print(std::string_view line) { std::puts(detail::printable(line).c_str()); }

void print_field(std::string_view label, std::string_view text) {
  print(fmt::format("{:<9}{}", label, text));
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

void print_json(const Json& json) { std::puts(json_text(json).c_str()); }

Json failure_json(const Error& error, const std::string& message) {
  return {{"validation", {{"name", error.name()}, {"message", message}}}};
}

std::string line_to_say(std::string_view kind, std::string_view message) {
  return fmt::format("mmaemu: {}: {}\n", kind, detail::printable(message));
}

void say(std::string_view kind, std::string_view message) {
  std::fflush(stdout);  // Keeps the order where both go to one place.
  std::fputs(line_to_say(kind, message).c_str(), stderr);
}

void say_warnings(std::span<const Warning> warnings) {
  for (const Warning& warning : warnings) say(name(warning.kind), warning.message);
}

void print_notes(std::span<const std::string> notes) {
  for (const std::string& note : notes) print_field("note", note);
}

std::string value_text(std::uint32_t code, Format format) {
  return fmt::to_string(static_cast<float>(decode(code, format)));
}

bool is_small(const Matrix& matrix) {
  return matrix.rows <= 16 && matrix.columns <= 8 && matrix.rows * matrix.columns > 0;
}

void print_values(const Matrix& matrix) {
  std::vector<std::string> cells;
  std::size_t width = 0;
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      cells.push_back(value_text(matrix.code(row, column), matrix.format));
      width = std::max(width, cells.back().size());
    }
  }
  print("");
  std::string line;
  std::int64_t count = 0;
  for (const std::string& cell : cells) {
    line += fmt::format("  {:>{}}", cell, width);
    if (++count % matrix.columns == 0) print(std::exchange(line, {}));
  }
}

Json json_values(const Matrix& matrix) {
  Json rows = Json::array();
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    Json& values = rows.emplace_back(Json::array());
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      values.push_back(json_number(matrix.value(row, column)));
    }
  }
  return rows;
}

std::string describe(const Unit& unit) {
  if (unit.is_amd()) return fmt::format("blocks of {}, {}", unit.block, summary_of(unit.family));
  return fmt::format("blocks of {}{}, {}-bit terms, {}-bit results{}", unit.block,
                     unit.two_fp16_steps ? " as two fp16 steps"
                     : unit.group > 1    ? fmt::format(" in exact sums of {}", unit.group)
                                         : "",
                     unit.term_bits, unit.result_bits, unit.late_c ? ", c late" : "");
}

std::string sha256(const Matrix& matrix) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(static_cast<const unsigned char*>(matrix.data),
         detail::checked_bytes(matrix.rows, matrix.columns, info(matrix.format).bytes),
         digest.data());
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace mmaemu::cli
