// How commands speak: results on stdout, as words or JSON; everything else on stderr.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "mmaemu/error.h"
#include "mmaemu/matrix.h"
#include "mmaemu/preset.h"
#include "report/json.h"
#include "support/strings.h"

namespace mmaemu::cli {

using detail::counted;
using detail::hex;
using detail::Json;
using detail::json_number;

/// "--transpose-b", from "transpose_b"
std::string flag_of(std::string_view option);

/// One line to stdout. Control characters from users' text are replaced, in this and in say().
void print(std::string_view line);
/// A labelled line of a report.
void print_field(std::string_view label, std::string_view text);
std::string json_text(const Json& json);
void print_json(const Json& json);
/// What --json prints for a command that fails.
Json failure_json(const Error& error, const std::string& message);
/// One line to stderr, after "mmaemu: KIND: ".
void say(std::string_view kind, std::string_view message);
std::string line_to_say(std::string_view kind, std::string_view message);

void say_warnings(std::span<const Warning> warnings);
/// As part of a report.
void print_notes(std::span<const std::string> notes);

/// The shortest text that tells a code's value from other floats.
std::string value_text(std::uint32_t code, Format format);

/// Whether a result is small enough to be printed as values.
bool is_small(const Matrix& matrix);
void print_values(const Matrix& matrix);
Json json_values(const Matrix& matrix);

std::string describe(const Unit& unit);

/// Of a row-major matrix's bytes, in hexadecimal.
std::string sha256(const Matrix& matrix);

}  // namespace mmaemu::cli
