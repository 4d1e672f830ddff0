// Assertions that the conformance tests share.
#pragma once

#include <catch2/catch.hpp>
#include <string>
#include <vector>

#include "mmaemu/gemm.h"
#include "plan/extras.h"
#include "support/backends.h"
#include "support/operands.h"

namespace testing {

/// A failure names the first place and both codes.
inline void require_same_bits(const Codes& actual, const Codes& expected) {
  REQUIRE(actual.size() == expected.size());
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  if (got != actual.end()) {
    FAIL("element " << got - actual.begin() << " is 0x" << std::hex << *got << ", not 0x"
                    << *wanted);
  }
}

/// The message of the error that `work` must throw.
template <class ErrorType = mmaemu::InvalidArgumentError, class Work>
std::string refusal(Work work) {
  try {
    work();
  } catch (const ErrorType& error) {
    return error.what();
  }
  FAIL("nothing was thrown");
  return {};
}

inline std::vector<mmaemu::Preset> nvidia_presets() {
  std::vector<mmaemu::Preset> found = mmaemu::presets();
  std::erase_if(found, [](const mmaemu::Preset& preset) { return preset.is_amd(); });
  return found;
}

inline std::vector<std::string> usable_backends() {
  std::vector<std::string> names;
  for (const mmaemu::BackendStatus& backend : mmaemu::backends()) {
    if (backend.available) names.push_back(backend.name);
  }
  return names;
}

inline mmaemu::SplitK split_of(const mmaemu::GemmOptions& options) {
  const auto* given = std::get_if<mmaemu::SplitK>(&options.splitk);
  return given != nullptr ? *given : mmaemu::SplitK{};
}

inline mmaemu::Plan plan_for(const mmaemu::Matrix& a, const mmaemu::Matrix& b,
                             const mmaemu::GemmOptions& options) {
  return plan_gemm(mmaemu::detail::problem_of(a, b.transposed(), options.extras), options).plan;
}

/// a [M, K] times b [N, K] transposed, asserting that the backend asked for is the one that ran.
inline Codes multiply(const mmaemu::Matrix& a, const mmaemu::Matrix& b,
                      const mmaemu::GemmOptions& options, const std::string& backend) {
  const mmaemu::Plan plan = plan_for(a, b, options);
  std::vector<std::byte> out(output_bytes(plan), std::byte{0xAB});
  REQUIRE(run_backend(backend, plan, a, b.transposed(), options.extras, out) == backend);
  return all_codes(mmaemu::Matrix::row_major(out.data(), plan.epilogue().format, a.rows, b.rows));
}

inline void require_from_every_backend(const mmaemu::Matrix& a, const mmaemu::Matrix& b,
                                       const mmaemu::GemmOptions& options, const Codes& expected) {
  for (const std::string& backend : backends_for(plan_for(a, b, options))) {
    INFO(backend << ": " << options.preset << ", " << name(a.format) << " x " << name(b.format)
                 << ", M " << a.rows << ", N " << b.rows << ", K " << a.columns << ", fast "
                 << options.fast << ", split " << to_string(split_of(options)) << ", to "
                 << name(options.out_dtype));
    require_same_bits(multiply(a, b, options, backend), expected);
  }
}

}  // namespace testing
