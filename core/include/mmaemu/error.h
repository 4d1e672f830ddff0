// The errors and warnings that every front end reports under the same names.
#pragma once

#include <functional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace mmaemu {

/// A way out of an error. Front ends spell the option in their own syntax.
struct Remedy {
  std::string option;  ///< snake_case, as in "transpose_b"
  std::string value;   ///< empty for a flag
  std::string effect;  ///< completes "use OPTION ...", as in "to round to nearest even"
};

/// The base of all errors. what() is the cause followed by the remedies.
class Error : public std::runtime_error {
 public:
  explicit Error(const char* cause);
  explicit Error(const std::string& cause);
  Error(const std::string& cause, std::vector<Remedy> remedies);

  /// The name shared by C++ and JSON, such as "InvalidArgumentError".
  [[nodiscard]] virtual std::string_view name() const noexcept = 0;
  /// The subject and a colon, if there is one, and the detail.
  [[nodiscard]] std::string cause() const;
  /// The file, tensor, option or variable at fault; empty if it is the call as a whole.
  [[nodiscard]] const std::string& subject() const noexcept { return subject_; }
  [[nodiscard]] const std::string& detail() const noexcept { return detail_; }
  [[nodiscard]] const std::vector<Remedy>& remedies() const noexcept { return remedies_; }
  /// what(), with each remedy's option and value written by `spell`.
  [[nodiscard]] std::string message(const std::function<std::string(const Remedy&)>& spell) const;

  /// An earlier subject becomes part of the detail, as a tensor does in its file.
  void set_subject(const std::string& subject);

 private:
  std::string subject_;
  std::string detail_;
  std::vector<Remedy> remedies_;
};

/// The request, or a file that it names, is malformed or past a limit.
class InvalidArgumentError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] std::string_view name() const noexcept final { return "InvalidArgumentError"; }
};

/// The InvalidArgumentError for a name that is not known: a preset, format, backend or tensor.
class UnknownNameError : public InvalidArgumentError {
 public:
  using InvalidArgumentError::InvalidArgumentError;
};

/// The request is well formed, but the hardware lacks it or it is not modelled.
class UnsupportedFeatureError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] std::string_view name() const noexcept final { return "UnsupportedFeatureError"; }
};

/// The profile's platform, torch or cuBLAS, refuses this call.
class ReferenceRejectsError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] std::string_view name() const noexcept final { return "ReferenceRejectsError"; }
};

/// Nothing says how cuBLASLt splits K for this call on the profile's platform.
class SplitKUnknownError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] std::string_view name() const noexcept final { return "SplitKUnknownError"; }
};

/// A backend that was asked for by name cannot run this plan on this machine.
class BackendUnavailableError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] std::string_view name() const noexcept final { return "BackendUnavailableError"; }
};

/// The progress callback stopped the call. The output holds unspecified values.
class CancelledError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] std::string_view name() const noexcept final { return "CancelledError"; }
};

enum class WarningKind {
  experimental_preset,
  unverified_split,
  backend_fallback,
  unvalidated_envelope,
  assumed_split
};

/// Warnings are returned as data; the library prints nothing.
struct Warning {
  WarningKind kind;
  std::string message;
  bool every_use = false;  ///< a WarningFilter lets it through each time
  std::string evidence;    ///< what backs an experimental use; the message ends with it
};

/// Every result lists all its warnings. A program that shows them can use this to show each once:
/// per preset, profile, combination or setting, as its message names it.
class WarningFilter {
 public:
  bool is_due(const Warning& warning) {
    return warning.every_use || shown_.insert(warning.message).second;
  }

 private:
  std::set<std::string> shown_;
};

/// The name shared by C++ and JSON, such as "ExperimentalPresetWarning".
std::string_view name(WarningKind kind);

}  // namespace mmaemu
