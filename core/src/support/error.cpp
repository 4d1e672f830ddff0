#include "mmaemu/error.h"

#include <fmt/format.h>

#include <utility>

#include "support/naming.h"

namespace mmaemu {
namespace {

std::string compose(std::string text, const std::vector<Remedy>& remedies,
                    const std::function<std::string(const Remedy&)>& spell) {
  const char* lead = ". Use";
  for (const Remedy& remedy : remedies) {
    text += fmt::format("{} {} {}", lead, spell(remedy), remedy.effect);
    lead = ", or";
  }
  return text;
}

std::string spell_plainly(const Remedy& remedy) {
  return remedy.value.empty() ? fmt::format("`{}`", remedy.option)
                              : fmt::format("`{} = {}`", remedy.option, remedy.value);
}

}  // namespace

// With these two in place of default arguments, each throw is less code.
Error::Error(const char* cause) : Error(cause, {}) {}
Error::Error(const std::string& cause) : Error(cause, {}) {}

Error::Error(const std::string& cause, std::vector<Remedy> remedies)
    : std::runtime_error(compose(cause, remedies, spell_plainly)),
      detail_(cause),
      remedies_(std::move(remedies)) {}

std::string Error::cause() const { return subject_.empty() ? detail_ : subject_ + ": " + detail_; }

void Error::set_subject(const std::string& subject) {
  detail_ = cause();
  subject_ = subject;
  std::runtime_error::operator=(std::runtime_error(message(spell_plainly)));
}

std::string Error::message(const std::function<std::string(const Remedy&)>& spell) const {
  return compose(cause(), remedies_, spell);
}

void detail::refuse_subject(const std::string& subject, const std::string& detail,
                            std::vector<Remedy> remedies) {
  InvalidArgumentError error(detail, std::move(remedies));
  error.set_subject(subject);
  throw InvalidArgumentError(error);
}

std::string_view name(WarningKind kind) {
  switch (kind) {
    case WarningKind::experimental_preset:
      return "ExperimentalPresetWarning";
    case WarningKind::unverified_split:
      return "UnverifiedSplitWarning";
    case WarningKind::unvalidated_envelope:
      return "UnvalidatedEnvelopeWarning";
    case WarningKind::assumed_split:
      return "AssumedSplitWarning";
    case WarningKind::backend_fallback:
      break;
  }
  return "BackendFallbackWarning";
}

}  // namespace mmaemu
