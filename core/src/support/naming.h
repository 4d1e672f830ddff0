// Saying what an error is about.
#pragma once

#include "mmaemu/error.h"

namespace mmaemu::detail {

/// Runs `work`, and makes `subject` that of any InvalidArgumentError.
template <class Work>
auto naming(const std::string& subject, Work work) {
  try {
    return work();
  } catch (InvalidArgumentError& error) {
    error.set_subject(subject);
    throw;
  }
}

/// Throws InvalidArgumentError.
[[noreturn]] void refuse_subject(const std::string& subject, const std::string& detail,
                                 std::vector<Remedy> remedies = {});

}  // namespace mmaemu::detail
