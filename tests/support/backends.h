// The backends that a test program holds against the conformance suite. Each program defines these.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "mmaemu/matrix.h"
#include "mmaemu/plan.h"

namespace testing {

std::vector<std::string> backends_for(const mmaemu::Plan& plan);

/// a [M, K] times b [K, N]. Returns the backend that ran.
std::string run_backend(const std::string& backend, const mmaemu::Plan& plan,
                        const mmaemu::Matrix& a, const mmaemu::Matrix& b,
                        const mmaemu::Extras& extras, std::span<std::byte> out);

}  // namespace testing
